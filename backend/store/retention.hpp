// Keeps a store within its age and its size.
#pragma once

#include <thread>

#include "crosstrace/backend/api.hpp"

namespace crosstrace::backend {

// Both must outlive the thread.
std::jthread start_retention(Store& store, const ServerOptions& options);

}  // namespace crosstrace::backend
