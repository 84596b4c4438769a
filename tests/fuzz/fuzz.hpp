// What the fuzz targets share. Each of the other files here defines fuzz(), and is a program of its own.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

namespace crosstrace::test {

void fuzz(std::string_view input);

inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "it does not hold that %s\n", property);
  std::abort();
}

inline std::span<const std::byte> bytes_of(std::string_view input) { return std::as_bytes(std::span(input)); }

}  // namespace crosstrace::test
