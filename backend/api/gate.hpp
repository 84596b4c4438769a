// What is asked of a request before its body is read.
#pragma once

#include <optional>

#include "api/routes.hpp"

namespace crosstrace::backend {

// The reply to a request that may not pass.
std::optional<ApiReply> screen(const ApiRequest& head, const ServerOptions& options);

}  // namespace crosstrace::backend
