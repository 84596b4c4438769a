#include <cstdint>

#include "fuzz/fuzz.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  crosstrace::test::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
