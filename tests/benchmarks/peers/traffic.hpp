// A seeded capture of DNS and HTTP.
#pragma once

#include <cstdint>
#include <string>

namespace crosstrace::test {

// Each client looks up one to six names, connects to the last, and makes one to four requests. Gives the number of
// lookups and requests.
std::int64_t write_traffic(const std::string& path, std::size_t bytes);

}  // namespace crosstrace::test
