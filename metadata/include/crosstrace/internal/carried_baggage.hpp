// Baggage on its way into and out of a message. What cannot go is counted in dropped_baggage_count().
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "crosstrace/baggage.hpp"

namespace crosstrace {

// Empty if there is no baggage, or more than `room`.
std::string encode_baggage_within(const Baggage& baggage, std::size_t room);
// Empty if `bytes` is corrupt, or longer than `limit`.
Baggage decode_baggage_within(std::string_view bytes, std::size_t limit);

}  // namespace crosstrace
