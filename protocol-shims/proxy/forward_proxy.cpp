#include "crosstrace/internal/http_target.hpp"
#include "crosstrace/internal/proxy.hpp"
#include "http/url.hpp"
#include "proxy/forwarder.hpp"
#include "proxy/relay.hpp"

namespace crosstrace::proxy {
namespace {

using http::ServerExchange;

asio::awaitable<void> tunnel(Forwarder& forwarder, ServerExchange& client) {
  if (client.stream().version() == http::kVersion2) {
    const Error error{"CONNECT is taken over HTTP/1.1 only", "unsupported"};
    co_return co_await client.refuse(501, error);
  }
  const Result<HostPort> place = parse_host_port(client.request().head.target);
  if (!place) {
    const Error error{place.error().message, "malformed"};
    co_return co_await client.refuse(400, error);
  }
  const Destination destination{*place};
  auto server = co_await forwarder.dialer().dial(destination);
  if (!server) co_return co_await refuse_for_upstream(client, server.error());
  if (const Result<void> opened = co_await client.open_tunnel(); opened)
    co_await relay(client.stream().connection(), *server);
}

asio::awaitable<void> forward(std::shared_ptr<Forwarder> forwarder, ServerExchange& client) {
  http::Head& head = client.request().head;
  if (head.method == "CONNECT") co_return co_await tunnel(*forwarder, client);
  // The path goes on as the client wrote it, so only what comes before it is parsed.
  const std::size_t path = head.target.size() - http::path_and_query(head.target).size();
  const auto url = http::parse_url(head.target.substr(0, path));
  if (!url) {
    const Error error{"this is a forward proxy, so a request must name a whole http:// or https:// URL", "malformed"};
    co_return co_await client.refuse(400, error);
  }
  head.target.erase(0, path);
  if (!head.target.starts_with('/')) head.target.insert(head.target.begin(), '/');
  if (head.headers.values("host").empty()) head.headers.add("Host", url->authority);

  std::string body;
  if (const auto taken = client.stream().take_body(body); !taken)
    co_return co_await client.refuse_request(taken.error());
  const Result<void> reached = co_await forwarder->forward(client, body, url->server);
  if (!reached) co_await refuse_for_upstream(client, reached.error());
}

}  // namespace

Result<ServicePtr> listen_forward(const asio::any_io_executor& executor, const http::Options& options,
                                  const Context& ambient, std::function<void()> on_request) {
  const auto handler = [forwarder = Forwarder::start(executor, options, Forwarder::kForward),
                        on_request = std::move(on_request)](ServerExchange& client) {
    on_request();
    return forward(forwarder, client);
  };
  return http::listen_for_exchanges(executor, {asio::ip::address_v4::loopback(), 0}, handler, options, ambient);
}

}  // namespace crosstrace::proxy
