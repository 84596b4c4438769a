// A backend's OTLP endpoint: its flags, and posting to it.
#pragma once

#include <string>

#include "command.hpp"
#include "crosstrace/backend/api.hpp"
#include "crosstrace/http.hpp"

namespace crosstrace::cli {

struct Forwarding {
  std::string url;
  http::Headers headers;
};

void add_forwarding(Command& command, Forwarding& forwarding);
// Empty if there is no endpoint. `own` is where the backend listens.
Result<backend::SpanSender> sender_for(const Forwarding& forwarding, const Endpoint& own);

}  // namespace crosstrace::cli
