#include "crosstrace/traced_mutex.hpp"

#include "crosstrace/current_context.hpp"
#include "crosstrace/tracepoint.hpp"

namespace crosstrace {
namespace {

CROSSTRACE_OPERATION(kWait, "mutex.wait", (mutex, std::string_view));

}  // namespace

void TracedMutex::wait() {
  const auto waiting = current_context() ? kWait.begin(name_) : kWait.dormant();
  mutex_.lock();
  if (waiting) link_from(released_, LinkKind::kWaited);
}

}  // namespace crosstrace
