// Numbers in as few bits as their spread needs: a count, the least of them, a width, and each one's distance from the
// least. They are read and written with hardly a branch.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

#include <boost/endian/conversion.hpp>

#include "crosstrace/internal/bytes.hpp"

namespace crosstrace::backend {

// Reading and writing go by whole words, and so touch this many bytes past the last number.
inline constexpr std::size_t kPackedSlack = sizeof(std::uint64_t);

inline void write_packed(std::span<const std::int64_t> numbers, std::string& bytes) {
  constexpr unsigned kWidestAstride = 56;  // A wider one could touch nine bytes, so it gets eight of its own.
  std::int64_t least = numbers.empty() ? 0 : numbers.front();
  std::int64_t greatest = least;
  for (const std::int64_t number : numbers) {
    least = std::min(least, number);
    greatest = std::max(greatest, number);
  }
  const auto base = static_cast<std::uint64_t>(least);
  auto width = static_cast<unsigned>(std::bit_width(static_cast<std::uint64_t>(greatest) - base));
  if (width > kWidestAstride) width = 64;
  ByteWriter(bytes).varint(numbers.size()).signed_varint(least).varint(width);
  if (width == 0) return;

  const std::size_t start = bytes.size();
  const std::size_t size = (numbers.size() * width + 7) / 8;
  bytes.resize(start + size + kPackedSlack);
  auto* next = reinterpret_cast<unsigned char*>(&bytes[start]);
  std::uint64_t pending = 0;
  unsigned bits = 0;
  for (const std::int64_t number : numbers) {
    pending |= (static_cast<std::uint64_t>(number) - base) << bits;
    boost::endian::store_little_u64(next, pending);
    bits += width;
    next += bits / 8;
    pending = width == 64 ? 0 : pending >> (bits & ~7U);
    bits %= 8;
  }
  bytes.resize(start + size);
}

// A view, with a place in it.
class Packed {
 public:
  Packed() = default;
  explicit Packed(ByteReader& in) : size_(in.varint()), base_(in.signed_varint()), width_(in.varint()) {
    if (width_ > 64 || size_ > std::numeric_limits<std::uint32_t>::max()) in.fail();
    bits_ = reinterpret_cast<const unsigned char*>(in.bytes((size_ * width_ + 7) / 8).data());
    if (!in.ok()) size_ = 0;
    mask_ = width_ >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << width_) - 1;
  }

  std::size_t size() const { return size_; }
  std::size_t left() const { return size_ - std::min(size_, next_); }

  // Zero past the end.
  std::uint64_t operator[](std::size_t index) const {
    if (index >= size_) return 0;
    const std::size_t bit = index * width_;
    return base_ + (boost::endian::load_little_u64(bits_ + bit / 8) >> bit % 8 & mask_);
  }

  std::uint64_t next() { return (*this)[next_++]; }

 private:
  std::size_t size_ = 0;
  std::uint64_t base_ = 0;
  std::uint64_t width_ = 0;
  std::uint64_t mask_ = 0;
  const unsigned char* bits_ = nullptr;
  std::size_t next_ = 0;
};

}  // namespace crosstrace::backend
