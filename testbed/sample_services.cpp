#include "crosstrace/testbed/sample_services.hpp"

#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "crosstrace/tracepoint.hpp"

namespace crosstrace::testbed {
namespace {

constexpr std::uint32_t kTtl = 60;

class WebService {
 public:
  WebService(const asio::any_io_executor& executor, WebSample sample) : sample_(std::move(sample)), client_(executor) {}

  asio::awaitable<http::Response> handle(const http::Request& request) {
    std::vector<asio::awaitable<Result<http::Response>>> calls;
    for (const std::string& base : sample_.calls) calls.push_back(client_.fetch({.target = base + request.target}));
    const auto answers = co_await when_all(std::move(calls));

    const auto work = work_.begin(std::string_view(request.target).substr(0, request.target.find('?')), answers.size());
    asio::steady_timer timer(co_await asio::this_coro::executor, sample_.work);
    co_await timer.async_wait(asio::use_awaitable);
    http::Response response{.body = request.target + '\n'};
    for (const Result<http::Response>& answer : answers) {
      if (!answer || answer->status != 200) response.status = 502;
      if (answer) response.body += answer->body;
    }
    response.headers.add("Content-Type", "text/plain");
    co_return response;
  }

 private:
  // A member, so that only a process that runs the sample declares it.
  const OperationTracepoint<std::string_view, std::size_t> work_{"Sample.Work", Layer::kApp, {"path", "inputs"}};
  WebSample sample_;
  http::Client client_;
};

asio::awaitable<dns::Message> look_up(const std::multimap<std::string, Address>& records, const dns::Message& query) {
  const auto [first, last] = records.equal_range(query.qname());
  dns::Message response = query.reply(first == last ? dns::Rcode::kNxDomain : dns::Rcode::kNoError);
  for (auto record = first; record != last; ++record) {
    if (query.qtype() == (record->second.is_v4() ? dns::Type::kA : dns::Type::kAaaa))
      response.add_answer(record->second, kTtl);
  }
  co_return response;
}

}  // namespace

Result<ServicePtr> listen_web_sample(const asio::any_io_executor& executor, const Endpoint& local, WebSample sample) {
  const auto service = std::make_shared<WebService>(executor, std::move(sample));
  return http::listen(executor, local, [service](const http::Request& request) { return service->handle(request); });
}

Result<ServicePtr> listen_dns_sample(const asio::any_io_executor& executor, const Endpoint& local,
                                     std::multimap<std::string, Address> records) {
  return dns::listen(executor, local, [records = std::move(records)](const dns::Query& query) {
    return look_up(records, query.message);
  });
}

}  // namespace crosstrace::testbed
