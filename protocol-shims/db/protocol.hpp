// What the observers of all databases share.
#pragma once

#include <array>
#include <cstddef>

#include "db/observer.hpp"

namespace crosstrace::db {

using stream::kClient;
using stream::kServer;
using stream::Side;
using stream::Start;

// Cuts both streams into messages, and keeps only the start of each.
class MessageObserver : public stream::Observer {
 public:
  MessageObserver(std::string_view system, std::unique_ptr<QueryListener> listener)
      : system_(system), listener_(std::move(listener)) {}

  void on_bytes(Side side, const stream::Segment& segment) final;
  void on_gap(Side side, std::uint64_t size, Timestamp time) final;
  void on_end(std::string_view cause, Timestamp time) final;
  bool has_handed_over() const final { return handed_over_; }

 protected:
  // A statement's comment comes last, so much more is kept of one than is recorded.
  static constexpr std::size_t kStatementBytes = 1 << 20;
  static constexpr std::size_t kMostOpen = 16 << 10;  // Queries.

  struct Extent {
    std::uint64_t size = 0;  // Zero if more bytes are needed to tell.
    std::size_t wanted = 0;
  };

  // Of the message that `bytes` start with.
  virtual Extent measure(Side side, std::string_view bytes) = 0;
  // Once the wanted bytes of it are there.
  virtual void on_message(Side side, std::string_view message, const Start& start) = 0;

  void begin_query(const Start& start, const Statement& statement);
  void end_query(const Outcome& outcome);
  std::size_t open_queries() const { return open_; }
  void hand_over();

 private:
  struct Direction {
    stream::Backlog backlog;
    std::uint64_t to_skip = 0;
  };

  std::size_t read(Side side, std::string_view bytes, const Start& start);

  std::string_view system_;
  std::unique_ptr<QueryListener> listener_;
  std::array<Direction, 2> directions_;
  std::size_t open_ = 0;
  Timestamp now_;
  bool handed_over_ = false;
};

struct Protocol {
  std::optional<Side> (*recognize)(std::string_view bytes);
  std::unique_ptr<stream::Observer> (*observe)(std::unique_ptr<QueryListener> listener);
};

template <typename T>
std::unique_ptr<stream::Observer> make(std::unique_ptr<QueryListener> listener) {
  return std::make_unique<T>(std::move(listener));
}

extern const Protocol kMysql;
extern const Protocol kPostgres;
extern const Protocol kRedis;

}  // namespace crosstrace::db
