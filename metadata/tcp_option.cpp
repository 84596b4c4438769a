#include "crosstrace/tcp_option.hpp"

#include "crosstrace/internal/bytes.hpp"

namespace crosstrace {
namespace {

constexpr std::uint8_t kEndOfOptions = 0;
constexpr std::uint8_t kNoOperation = 1;
constexpr std::uint8_t kExperiment = 253;
constexpr std::uint8_t kLength = 20;

}  // namespace

std::array<std::byte, 20> encode_tcp_option(const TcpOption& option, std::uint16_t experiment) {
  std::array<std::byte, kLength> bytes{std::byte{kExperiment}, std::byte{kLength}};
  store_big_endian(&bytes[2], experiment);
  store_big_endian(&bytes[4], option.task.value);
  store_big_endian(&bytes[12], option.parent.value);
  return bytes;
}

std::optional<TcpOption> find_tcp_option(std::span<const std::byte> options, std::uint16_t experiment) {
  ByteReader in(as_chars(options));
  while (!in.empty()) {
    const auto kind = in.fixed<std::uint8_t>();
    if (kind == kEndOfOptions) break;
    if (kind == kNoOperation) continue;
    const auto length = in.fixed<std::uint8_t>();
    if (length < 2) break;
    ByteReader data(in.bytes(length - 2));
    if (!in.ok() || kind != kExperiment || length != kLength || data.fixed<std::uint16_t>() != experiment) continue;
    const TcpOption option{{data.fixed<std::uint64_t>()}, {data.fixed<std::uint64_t>()}};
    if (option.task.value != 0 && option.parent) return option;
  }
  return std::nullopt;
}

}  // namespace crosstrace
