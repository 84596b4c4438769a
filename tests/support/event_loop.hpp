// Running one coroutine from a test.
#pragma once

#include <optional>
#include <utility>

#include <boost/asio/io_context.hpp>

#include "crosstrace/asio.hpp"

namespace crosstrace::test {

template <typename T>
T run_until_done(asio::io_context& io, asio::awaitable<T> work) {
  std::optional<T> result;
  spawn(io.get_executor(), detail::store_result(std::move(work), result));
  io.restart();
  while (!result && io.run_one() > 0) {
  }
  io.poll();  // So that servers on the same loop finish with what they have answered.
  return std::move(result).value();
}

}  // namespace crosstrace::test
