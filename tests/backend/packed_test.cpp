// The embedded store's bit packing, against plain numbers.

#include "backend/store/embedded/packed.hpp"

#include <random>

#include <gtest/gtest.h>

namespace crosstrace::test {
namespace {

TEST(Packed, UnpacksAndCountsAtEveryWidth) {
  std::mt19937_64 random(7831);
  for (unsigned width = 0; width <= 64; ++width) {
    const std::uint64_t mask = width == 0 ? 0 : ~std::uint64_t{0} >> (64 - width);
    const std::array<std::uint64_t, 5> distances{0, mask, mask / 2, mask - mask / 2, random() & mask};
    const std::uint64_t least = width == 64 ? std::uint64_t{1} << 63 : -std::uint64_t{3};
    std::vector<std::int64_t> numbers(300);
    for (std::int64_t& number : numbers)
      number = static_cast<std::int64_t>(least + distances[random() % distances.size()]);
    std::string bytes;
    backend::write_packed(numbers, bytes);
    bytes.append(backend::kPackedSlack, '\xff');
    ByteReader in(bytes);
    const backend::Packed packed(in);
    std::vector<std::uint32_t> low_halves;
    packed.unpack(low_halves);
    EXPECT_EQ(low_halves, std::vector<std::uint32_t>(numbers.begin(), numbers.end())) << "width " << width;

    for (int round = 0; round < 100; ++round) {
      const auto [first, end] = std::minmax({random() % 301, random() % 301});
      const std::uint64_t sought = least + distances[random() % distances.size()] + random() % 3 - 1;
      const auto range = std::span(numbers).subspan(first, end - first);
      ASSERT_EQ(packed.count(sought, first, end), std::ranges::count(range, static_cast<std::int64_t>(sought)))
          << "width " << width;
    }
  }
}

}  // namespace
}  // namespace crosstrace::test
