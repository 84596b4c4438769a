// Finding DNS messages, over UDP and TCP.
#pragma once

#include <optional>

#include "capture/recorder.hpp"
#include "crosstrace/dns_message.hpp"

namespace crosstrace::capture {

// Nothing unless the bytes are surely DNS.
std::optional<dns::Message> recognize_dns(packet::Payload payload);
std::optional<Context> context_in(const dns::Message& message);

}  // namespace crosstrace::capture
