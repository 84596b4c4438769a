#include <algorithm>

#include "crosstrace/internal/proxy.hpp"
#include "proxy/forwarder.hpp"
#include "proxy/rotation.hpp"

namespace crosstrace::proxy {
namespace {

using http::ServerExchange;

class HttpProxy {
 public:
  HttpProxy(std::shared_ptr<Forwarder> forwarder, std::vector<Destination> upstreams)
      : forwarder_(std::move(forwarder)), upstreams_(std::move(upstreams)), rotation_(upstreams_.size()) {}

  asio::awaitable<void> forward(ServerExchange& client) {
    if (client.request().head.method == "CONNECT") {
      const Error error{"this proxy forwards to its upstreams only, so it takes no CONNECT", "unsupported"};
      co_return co_await client.refuse(501, error);
    }
    std::string body;
    if (const auto taken = client.stream().take_body(body); !taken)
      co_return co_await client.refuse_request(taken.error());

    Result<void> reached;
    for (const std::size_t index : rotation_.from_next()) {
      reached = co_await forwarder_->forward(client, body, upstreams_[index]);
      if (reached) co_return;
      rotation_.failed(index);
    }
    co_await refuse_for_upstream(client, reached.error());
  }

 private:
  std::shared_ptr<Forwarder> forwarder_;
  std::vector<Destination> upstreams_;
  Rotation rotation_;
};

}  // namespace

Result<ServicePtr> listen_http(const asio::any_io_executor& executor, const Endpoint& local,
                               const std::vector<Destination>& upstreams, const http::Options& options) {
  const auto forwarder = Forwarder::start(executor, options, Forwarder::kReverse);
  if (std::ranges::any_of(upstreams, &Destination::uses_tls)) {
    if (auto ready = forwarder->dialer().prepare_tls(); !ready) return ready.error();
  }
  const auto proxy = std::make_shared<HttpProxy>(forwarder, upstreams);
  return http::listen_for_exchanges(
      executor, local, [proxy](ServerExchange& client) { return proxy->forward(client); }, options);
}

}  // namespace crosstrace::proxy
