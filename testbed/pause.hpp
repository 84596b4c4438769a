// How the sample programs wait.
#pragma once

#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "crosstrace/asio.hpp"
#include "crosstrace/value.hpp"

namespace crosstrace::testbed {

inline asio::awaitable<void> pause_for(Duration time) {
  asio::steady_timer timer(co_await asio::this_coro::executor, time);
  co_await timer.async_wait(asio::use_awaitable);
}

}  // namespace crosstrace::testbed
