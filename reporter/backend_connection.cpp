#include "backend_connection.hpp"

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

class HttpConnection final : public BackendConnection {
 public:
  HttpConnection(const boost::urls::url_view& url, Duration step_timeout)
      : step_timeout_(step_timeout),
        host_(url.host_address()),
        port_(url.has_port() ? url.port() : "80"),
        authority_(url.encoded_host_and_port()),
        base_path_(url.encoded_path()) {
    if (base_path_.ends_with('/')) base_path_.pop_back();
  }

  Result<std::string> post(std::string_view path, std::string_view headers, std::string_view body) override {
    const std::string head = fmt::format("POST {}{} HTTP/1.1\r\nHost: {}\r\n{}Content-Length: {}\r\n\r\n", base_path_,
                                         path, authority_, headers, body.size());
    const Request request{asio::buffer(head), asio::buffer(body)};
    http::response<http::string_body> response;
    const bool reused = socket_.is_open();
    error_code error = exchange(request, response);
    if (error && error != asio::error::timed_out && reused) error = exchange(request, response);
    if (error) return Error{error.message()};

    const unsigned status = response.result_int();
    if (status / 100 == 2) return std::move(response.body());
    const bool may_pass = status >= 500 || status == 408 || status == 429;
    return Error{fmt::format("it refused with status {}: {:.300}", status, response.body()), may_pass ? "" : kRejected};
  }

  void abort() override {
    aborted_ = true;
    io_.stop();
  }

 private:
  using Request = std::array<asio::const_buffer, 2>;

  error_code exchange(const Request& request, http::response<http::string_body>& response) {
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
    if (!aborted_) io_.run_for(step_timeout_);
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

  Duration step_timeout_;
  std::string host_;
  std::string port_;
  std::string authority_;
  std::string base_path_;
  asio::io_context io_;
  tcp::socket socket_{io_};
  std::atomic<bool> aborted_ = false;
};

}  // namespace

Result<std::unique_ptr<BackendConnection>> BackendConnection::create(const std::string& url, Duration step_timeout) {
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed || parsed->scheme_id() != boost::urls::scheme::http || parsed->encoded_host().empty() ||
      (parsed->has_port() && !parse_number<std::uint16_t>(parsed->port()))) {
    return Error{"expected a URL such as http://127.0.0.1:7831"};
  }
  return std::unique_ptr<BackendConnection>(std::make_unique<HttpConnection>(*parsed, step_timeout));
}

}  // namespace crosstrace
