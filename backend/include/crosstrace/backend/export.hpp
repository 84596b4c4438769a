// Writing a source's events out.
#pragma once

#include <filesystem>

#include "crosstrace/backend/store.hpp"

namespace crosstrace::backend {

// All of them, with the counts of those that were dropped.
Result<void> export_xtr(const TaskSource& source, const std::filesystem::path& file);

}  // namespace crosstrace::backend
