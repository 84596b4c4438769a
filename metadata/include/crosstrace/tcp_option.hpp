// The context as an experimental TCP option (RFC 6994).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "crosstrace/ids.hpp"

namespace crosstrace {

inline constexpr std::uint16_t kTcpExperimentId = 0x5854;  // "XT". Not registered, so every call takes another.

// A SYN has 20 bytes to spare, so only the task ID's low half fits.
struct TcpOption {
  ShortTaskId task;
  EventId parent;

  bool operator==(const TcpOption&) const = default;
};

// The whole option, with its kind and length.
std::array<std::byte, 20> encode_tcp_option(const TcpOption& option, std::uint16_t experiment = kTcpExperimentId);

// Searches a TCP header's options. Nothing if they have none of ours, or are malformed: foreign options are no error.
std::optional<TcpOption> find_tcp_option(std::span<const std::byte> options,
                                         std::uint16_t experiment = kTcpExperimentId);

}  // namespace crosstrace
