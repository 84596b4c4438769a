// The context in Asio's coroutines and handlers.
//
// A coroutine that spawn() or when_all() starts has a context of its own, which is current whenever it or anything that
// it awaits runs. Use them in place of co_spawn and the && and || operators, whose coroutines would share one context
// and so be recorded as if they ran one after another. For a plain handler, use bind_context().
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associator.hpp>
#include <boost/asio/awaitable.hpp>

#include "crosstrace/current_context.hpp"

namespace crosstrace {

namespace asio = boost::asio;

// An executor that runs everything on `executor` with `context` current: for co_spawn with a completion token.
asio::any_io_executor with_context(const asio::any_io_executor& executor, std::shared_ptr<Context> context);

// Starts `work` on a branch that never joins. An exception from it leaves the executor's run().
void spawn(const asio::any_io_executor& executor, asio::awaitable<void> work,
           Context context = current_context().fork());

// Runs each on a branch of its own, and joins them all. The first exception is thrown once all have finished.
asio::awaitable<void> when_all(std::vector<asio::awaitable<void>> branches);

namespace detail {

template <typename T>
asio::awaitable<void> store_result(asio::awaitable<T> work, std::optional<T>& result) {
  result.emplace(co_await std::move(work));
}

}  // namespace detail

template <typename T>
asio::awaitable<std::vector<T>> when_all(std::vector<asio::awaitable<T>> branches) {
  std::vector<std::optional<T>> slots(branches.size());
  std::vector<asio::awaitable<void>> storing;
  for (std::size_t i = 0; i < branches.size(); ++i)
    storing.push_back(detail::store_result(std::move(branches[i]), slots[i]));
  co_await when_all(std::move(storing));

  std::vector<T> results;
  results.reserve(slots.size());
  for (std::optional<T>& slot : slots) results.push_back(std::move(*slot));
  co_return results;
}

// The same for a fixed number of branches with one type of result.
template <typename T, typename... More>
auto when_all(asio::awaitable<T> first, asio::awaitable<T> second, More... more) {
  std::vector<asio::awaitable<T>> branches;
  branches.push_back(std::move(first));
  branches.push_back(std::move(second));
  (branches.push_back(std::move(more)), ...);
  return when_all(std::move(branches));
}

}  // namespace crosstrace

// A bound handler keeps its executor, allocator and cancellation slot.
template <template <typename, typename> class Associator, typename Handler, typename Default>
struct boost::asio::associator<Associator, crosstrace::ContextBound<Handler>, Default> : Associator<Handler, Default> {
  static auto get(const crosstrace::ContextBound<Handler>& bound, const Default& fallback = Default()) noexcept {
    return Associator<Handler, Default>::get(bound.function, fallback);
  }
};
