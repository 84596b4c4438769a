// The arguments of commands that connect to servers, or speak TLS to clients.
#pragma once

#include "command.hpp"
#include "crosstrace/http.hpp"

namespace crosstrace::cli {

// Those for reaching a server by its name, which any protocol has.
void add_connecting(Command& command, dns::ResolverOptions& resolver, Duration& connect_timeout);
void add_verification(Command& command, tls::ClientOptions& options);
void add_identity(Command& command, tls::ServerOptions& options);
void add_pinning(Command& command, http::Options& options);
void add_http_options(Command& command, http::Options& options);

}  // namespace crosstrace::cli
