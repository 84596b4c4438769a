#include "crosstrace/current_context.hpp"

#include "thread_state.hpp"

namespace crosstrace {

Context& current_context() { return this_thread.context(); }

Context new_task() {
  Context context{.task = {this_thread.random_id(), this_thread.random_id()}, .random_task_id = true};
  const double share = recording_settings.sampled_share.load(std::memory_order_relaxed);
  context.sampled = static_cast<double>(context.task.low >> 11) * 0x1p-53 < share;
  if (context.sampled) context.sampling_rate = share;
  // The decision must travel, and a message needs a parent to name.
  if (!context.sampled) context.latest.event = {this_thread.random_id()};
  return context;
}

ContextScope::ContextScope(Context& context) : outer_(this_thread.exchange_scoped(&context)) {}

ContextScope::~ContextScope() { this_thread.exchange_scoped(outer_); }

}  // namespace crosstrace
