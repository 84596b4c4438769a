// zstd, as batches use it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "crosstrace/result.hpp"

namespace crosstrace {

std::string compress(std::string_view plain);
// Stops as soon as the output passes `limit`.
Result<std::string> decompress(std::string_view compressed, std::size_t limit);

Error batch_too_big(std::size_t limit);

}  // namespace crosstrace
