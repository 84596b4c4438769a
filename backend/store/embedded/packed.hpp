// Frame-of-reference bit packing, with hardly a branch, for PageWriter's and PageReader's columns. The format is a
// count, the minimum, a bit width, and each number's distance from the minimum.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <boost/endian/conversion.hpp>
#include <boost/mp11/algorithm.hpp>

#include "base/bytes.hpp"

namespace crosstrace::backend {

// Reading and writing go by whole words, and so touch this many bytes past the last number.
inline constexpr std::size_t kPackedSlack = sizeof(std::uint64_t);
// A wider number could touch nine bytes, so it gets eight of its own.
inline constexpr unsigned kWidestAstride = 56;

inline void write_packed(std::span<const std::int64_t> numbers, std::string& bytes) {
  std::int64_t least = numbers.empty() ? 0 : numbers.front();
  std::int64_t greatest = least;
  // Many columns have one number throughout.
  if (!numbers.empty() && !std::equal(numbers.begin() + 1, numbers.end(), numbers.begin())) {
    for (const std::int64_t number : numbers) {
      least = std::min(least, number);
      greatest = std::max(greatest, number);
    }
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
    const std::uint64_t distance = static_cast<std::uint64_t>(number) - base;
    pending |= distance << bits;
    bits += width;
    if (bits < 64) continue;
    boost::endian::store_little_u64(next, pending);
    next += sizeof pending;
    bits -= 64;
    pending = bits == 0 ? 0 : distance >> (width - bits);
  }
  boost::endian::store_little_u64(next, pending);
  bytes.resize(start + size);
}

// A view of packed numbers. It does not own the bytes.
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

  std::uint64_t highest_possible() const { return base_ + mask_; }

  // Zero past the end.
  std::uint64_t operator[](std::size_t index) const {
    return index < size_ ? base_ + (word_at(index * width_) & mask_) : 0;
  }

  // Among those from `first` up to `end`.
  std::size_t count(std::uint64_t number, std::size_t first, std::size_t end) const {
    end = std::min(end, size_);
    if (first >= end || number - base_ > mask_) return 0;
    if (width_ == 0) return end - first;
    // A word of them at a time. After the exclusive or, a number that matches is zero, and only then does adding ones
    // to its low bits leave its top bit clear.
    const std::size_t in_word = std::max<std::size_t>(kWidestAstride / width_, 1);
    std::uint64_t ones = 0;
    for (std::size_t i = 0; i < in_word; ++i) ones |= std::uint64_t{1} << i * width_;
    const std::uint64_t tops = ones << (width_ - 1);
    const std::uint64_t lows = tops - ones;
    const std::uint64_t sought = ones * (number - base_);
    std::size_t found = 0;
    for (; first + in_word <= end; first += in_word) {
      const std::uint64_t word = word_at(first * width_) ^ sought;
      found += std::popcount(tops & ~(word | ((word & lows) + lows)));
    }
    for (; first < end; ++first) found += (*this)[first] == number ? 1 : 0;
    return found;
  }

  // Only their low halves.
  void unpack(std::vector<std::uint32_t>& into) const {
    into.resize(size_);
    std::size_t index = 0;
    if (width_ <= kRun) {
      index = size_ - size_ % kRun;
      boost::mp11::mp_with_index<kRun + 1>(width_,
                                           [&](auto width) { unpack_runs<width>(std::span(into).first(index)); });
    }
    const Packed own = *this;  // So that it stays in registers.
    for (; index < own.size_; ++index) into[index] = static_cast<std::uint32_t>(own[index]);
  }

 private:
  static constexpr std::size_t kRun = 8;  // So many take whole bytes, and narrow ones come with one load.

  template <std::size_t kWidth>
  void unpack_runs(std::span<std::uint32_t> into) const {
    const auto base = static_cast<std::uint32_t>(base_);
    const unsigned char* bits = bits_;
    for (std::size_t index = 0; index < into.size(); index += kRun, bits += kWidth) {
      const std::uint64_t word = boost::endian::load_little_u64(bits);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kRun; ++i)
        into[index + i] = base + static_cast<std::uint32_t>(word >> i * kWidth & ((1U << kWidth) - 1));
    }
  }

  std::uint64_t word_at(std::size_t bit) const { return boost::endian::load_little_u64(bits_ + bit / 8) >> bit % 8; }

  std::size_t size_ = 0;
  std::uint64_t base_ = 0;
  std::uint64_t width_ = 0;
  std::uint64_t mask_ = 0;
  const unsigned char* bits_ = nullptr;
};

}  // namespace crosstrace::backend
