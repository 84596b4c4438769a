// The context that a thread's tracepoints and shims use, and how to take it to another thread.
// For coroutines, see crosstrace/asio.hpp.
#pragma once

#include <concepts>
#include <functional>
#include <utility>

#include "crosstrace/context.hpp"

namespace crosstrace {

// Empty while the thread works on no task. An operation that begins then starts one, which lasts until it ends.
Context& current_context();

// A task with a random ID and no event yet. The reporter's sampling decides whether it is recorded. Where that
// allows each entry point so many tasks a second, `entry_point` and `route` tell them apart.
Context new_task(std::string_view entry_point = {}, std::string_view route = {});

// Makes `context`, which must outlive the scope, the thread's current one. Do not hold it across a co_await: in a
// coroutine, assign to current_context().
//
//   Context branch = current_context().fork();
//   std::thread worker([&] { ContextScope scope(branch); work(); });
//   worker.join();
//   current_context().join(branch);
class ContextScope {
 public:
  explicit ContextScope(Context& context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Context* outer_;
};

// What bind_context() returns.
template <typename Function>
struct ContextBound {
  Function function;
  Context context;

  template <typename... Arguments>
  requires std::invocable<Function&, Arguments...>
  decltype(auto) operator()(Arguments&&... arguments) {
    Context branch = context;
    const ContextScope scope(branch);
    return std::invoke(function, std::forward<Arguments>(arguments)...);
  }
};

// Each call of the result, on whatever thread, runs `function` in a fork of the context as it is now.
template <typename Function>
ContextBound<Function> bind_context(Function function) {
  return {std::move(function), current_context().fork()};
}

}  // namespace crosstrace
