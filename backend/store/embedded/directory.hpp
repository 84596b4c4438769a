// The file that marks a directory as a store, and names its format.
#pragma once

#include <filesystem>

#include "crosstrace/result.hpp"

namespace crosstrace::backend {

// Marks a new or empty directory. Refuses, without touching it, one that holds something else or a later format.
Result<void> claim_directory(const std::filesystem::path& directory, int version);

}  // namespace crosstrace::backend
