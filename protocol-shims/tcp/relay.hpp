// Copying bytes between two connections, for what a proxy does not read.
#pragma once

#include "crosstrace/tcp.hpp"

namespace crosstrace::tcp {

// Starts with what each has buffered, and passes a half-close on. Ends when both sides have closed, when either fails,
// or when neither has sent anything for an hour. Reports one `tcp.transfer`, for the upstream.
asio::awaitable<void> relay(Connection& client, Connection& upstream);

}  // namespace crosstrace::tcp
