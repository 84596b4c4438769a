#include "support/load.hpp"

#include <array>

#include <fmt/core.h>

#include "crosstrace/internal/id_code.hpp"

namespace crosstrace::test {

void BatchMaker::add(const Shape& shape, TaskId task, EventId operation, const std::vector<Value>& values) {
  const Edge edge{last_};
  const bool follows = std::exchange(task_, task) == task;
  last_.value += kIdStride;
  time_ += Duration(random() % 50'000);
  encoder_.add({task, last_, operation, time_, &shape, &process_, {&edge, follows ? 1U : 0U}, values});
  if (encoder_.full()) batches_.push_back(encoder_.finish());
}

std::vector<std::string> BatchMaker::finish() {
  batches_.push_back(encoder_.finish());
  return std::move(batches_);
}

std::vector<std::string> proxy_batches(std::int64_t events, std::uint64_t seed, Timestamp start) {
  using enum EventKind;
  const std::vector<std::string> request{"method", "authority", "path", "version", "peer", "peerPort"};
  const std::vector<std::string> response{"status", "requestBytes", "responseBytes", "error"};
  const std::array<Shape, 4> http{{{"http.server", Layer::kHttp, kBegin, request},
                                   {"http.server", Layer::kHttp, kEnd, response},
                                   {"http.client", Layer::kHttp, kBegin, request},
                                   {"http.client", Layer::kHttp, kEnd, response}}};
  const Shape transfer{"tcp.transfer", Layer::kTcp, kBegin, {"peer", "peerPort", "local", "localPort"}};
  const Shape transferred{
      "tcp.transfer", Layer::kTcp, kEnd, {"rtt", "retransmits", "bytesSent", "bytesReceived", "error"}};

  BatchMaker maker(seed, start);
  for (std::int64_t made = 0; made < events; made += 8) {
    const TaskId task{maker.random(), maker.random()};
    const std::string path = fmt::format("/shop/{}/items/{}", maker.below(50), maker.below(100'000));
    for (const std::size_t side : {0, 2}) {
      const std::string peer = fmt::format("10.0.{}.{}", maker.below(16), maker.below(256));
      maker.add(http[side], task, {}, {"GET", "shop.example", path, "1.1", peer, maker.below(65536)});
      const EventId exchange = maker.last();
      maker.add(transfer, task, exchange, {peer, maker.below(65536), "10.0.0.1", std::int64_t{8080}});
      maker.add(transferred, task, maker.last(),
                {Duration(maker.below(900'000)), maker.below(50) / 49, maker.below(900), maker.below(90'000), Null()});
      maker.add(http[side + 1], task, exchange, {std::int64_t{200}, maker.below(900), maker.below(90'000), Null()});
    }
  }
  return maker.finish();
}

std::vector<std::string> chain_batches(std::int64_t events) {
  const Shape step{"step", Layer::kApp, EventKind::kPoint, {"number", "file", "offset", "bytes"}};
  BatchMaker maker;
  for (std::int64_t i = 0; i < events; ++i) {
    maker.add(step, {1, 1}, {},
              {i, fmt::format("/data/blocks/{}.blk", maker.below(10'000)), maker.below(1 << 30), maker.below(65536)});
  }
  return maker.finish();
}

}  // namespace crosstrace::test
