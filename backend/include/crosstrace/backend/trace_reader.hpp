// Events from trace files: .xtr, access logs, X-Trace reports, and Zipkin, Jaeger and OTLP JSON. A file's content tells
// its format.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "crosstrace/internal/event.hpp"
#include "crosstrace/internal/limits.hpp"
#include "crosstrace/result.hpp"

namespace crosstrace::backend {

// Reads any number of files as one set, so that the pieces of a span may lie in different ones.
class TraceReader {
 public:
  struct Listener {
    std::function<void(const std::string&)> warn;
    // Called now and then with how much of the file has been read. It may take the events so far, and clear them.
    std::function<void(std::size_t bytes)> progress = nullptr;
  };

  TraceReader(EventBatch& into, const Limits& limits, Listener listener, bool record_query_strings = false);
  ~TraceReader();

  // A damaged file gives what is readable and a warning. It fails if nothing is, or if it is over a limit.
  Result<void> read(const std::string& name, std::string_view contents);
  // Adds the events of spans, which wait until all their pieces are in.
  void finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace crosstrace::backend
