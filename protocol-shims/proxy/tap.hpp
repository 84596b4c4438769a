// Reporting what a relay can read of the bytes that it passes on: `tls.handshake` and `db.query`.
#pragma once

#include <memory>

#include "crosstrace/context.hpp"
#include "stream/observer.hpp"

namespace crosstrace::proxy {

// It only looks. Whatever it makes of the bytes, they go on unchanged.
class Tap {
 public:
  // `context` is that of the bytes. Unless they carried it, each query starts a task of its own.
  void see(stream::Side side, std::string_view bytes, const Context& context, bool is_carried);
  void end(std::string_view cause);

 private:
  static constexpr int kMostTries = 8;

  void recognize(stream::Side side, std::string_view bytes, const Context& context);

  Context context_;  // Empty unless it was carried.
  std::unique_ptr<stream::Observer> observer_;
  int tries_left_ = kMostTries;  // A connection says early what it speaks.
};

}  // namespace crosstrace::proxy
