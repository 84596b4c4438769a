// The arguments that `get` and `proxy http` share.
#pragma once

#include "command.hpp"
#include "crosstrace/http.hpp"

namespace crosstrace::cli {

void add_http_options(Command& command, http::Options& options);

}  // namespace crosstrace::cli
