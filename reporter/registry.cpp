#include "registry.hpp"

namespace crosstrace {

Registry& Registry::instance() {
  static auto* const registry = new Registry;  // Never destroyed: tracepoints remove themselves as the program exits.
  return *registry;
}

const detail::Schema* Registry::add(detail::Schema schema, std::atomic<bool>& enabled) {
  const std::lock_guard lock(mutex_);
  switches_.push_back(&enabled);
  enabled = enabled_;
  return &schemas_.emplace_back(std::move(schema));
}

void Registry::remove(std::atomic<bool>& enabled) {
  const std::lock_guard lock(mutex_);
  std::erase(switches_, &enabled);
}

void Registry::set_enabled(bool enabled) {
  const std::lock_guard lock(mutex_);
  enabled_ = enabled;
  for (std::atomic<bool>* const each : switches_) *each = enabled;
}

}  // namespace crosstrace
