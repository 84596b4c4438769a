#include <atomic>
#include <chrono>
#include <utility>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/url/parse.hpp>
#include <fmt/core.h>

#include "crosstrace/internal/sink.hpp"
#include "crosstrace/internal/text.hpp"

namespace crosstrace {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kStepTimeout = std::chrono::seconds(10);

// Posts batches over one kept-alive connection. It uses no shim, so reports cause no reports.
class HttpSink final : public Sink {
 public:
  explicit HttpSink(const boost::urls::url_view& url)
      : url_(url.buffer()),
        host_(url.host_address()),
        port_(url.has_port() ? url.port() : "80"),
        authority_(url.encoded_host_and_port()),
        base_path_(url.encoded_path()) {
    if (base_path_.ends_with('/')) base_path_.pop_back();
  }

  Result<void> send(std::string_view batch) override {
    http::response<http::string_body> response;
    const bool reused = socket_.is_open();
    error_code error = exchange(batch, response);
    if (error && error != asio::error::timed_out && reused) error = exchange(batch, response);
    if (error) return Error{fmt::format("cannot send reports to {}: {}", url_, error.message())};

    const unsigned status = response.result_int();
    if (status / 100 == 2) return {};
    const bool may_pass = status >= 500 || status == 408 || status == 429;
    return Error{fmt::format("{} refused a batch with status {}: {:.300}", url_, status, response.body()),
                 may_pass ? "" : kRejected};
  }

  void abort() override {
    aborted_ = true;
    io_.stop();
  }

 private:
  error_code exchange(std::string_view batch, http::response<http::string_body>& response) {
    const std::string head = fmt::format(
        "POST {}/v1/reports HTTP/1.1\r\nHost: {}\r\nContent-Type: application/x-protobuf\r\n"
        "Content-Encoding: zstd\r\nContent-Length: {}\r\n\r\n",
        base_path_, authority_, batch.size());
    const std::array<asio::const_buffer, 2> request{asio::buffer(head), asio::buffer(batch)};
    boost::beast::flat_buffer buffer;
    response = {};

    error_code error = socket_.is_open() ? error_code() : connect();
    if (!error) error = await([&](auto done) { asio::async_write(socket_, request, done); });
    if (!error) error = await([&](auto done) { http::async_read(socket_, buffer, response, done); });
    if (error || !response.keep_alive()) close();
    return error;
  }

  error_code connect() {
    error_code error;
    const auto endpoints = tcp::resolver(io_).resolve(host_, port_, tcp::resolver::numeric_service, error);
    if (!error) error = await([&](auto done) { asio::async_connect(socket_, endpoints, done); });
    if (!error) socket_.set_option(tcp::no_delay(true), error);
    return error;
  }

  // Runs one step to its end, or until the time is up or abort() is called.
  template <typename Start>
  error_code await(Start start) {
    std::optional<error_code> outcome;
    start([&outcome](error_code error, const auto& /*result*/) { outcome = error; });
    io_.restart();
    if (!aborted_) io_.run_for(kStepTimeout);
    if (outcome) return *outcome;

    close();
    while (!outcome) {
      io_.restart();
      io_.run();
    }
    return asio::error::timed_out;
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
  }

  std::string url_;
  std::string host_;
  std::string port_;
  std::string authority_;
  std::string base_path_;
  asio::io_context io_;
  tcp::socket socket_{io_};
  std::atomic<bool> aborted_ = false;
};

}  // namespace

Result<std::unique_ptr<Sink>> open_http_sink(const std::string& url) {
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed || parsed->scheme_id() != boost::urls::scheme::http || parsed->encoded_host().empty() ||
      (parsed->has_port() && !parse_number<std::uint16_t>(parsed->port()))) {
    return Error{fmt::format("cannot send reports to {}: expected a URL such as http://127.0.0.1:7831", url)};
  }
  return std::unique_ptr<Sink>(std::make_unique<HttpSink>(*parsed));
}

}  // namespace crosstrace
