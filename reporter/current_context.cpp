#include "crosstrace/current_context.hpp"

#include "thread_state.hpp"

namespace crosstrace {

Context& current_context() { return this_thread.context(); }

void decide_sampling(Context& context) {
  const double share = recording_settings.sampled_share.load(std::memory_order_relaxed);
  context.is_undecided = share == 0 && !recording_settings.is_on.load(std::memory_order_relaxed);
  context.sampled = static_cast<double>(context.task.low >> 11) * 0x1p-53 < share;
  context.sampling_rate = context.sampled ? share : 1;
  context.operation = {};
  // That it is not sampled must travel too, and a message needs a parent to name.
  context.latest = {{context.sampled ? 0 : this_thread.random_id()}};
}

Context new_task() {
  Context context{.task = {this_thread.random_id(), this_thread.random_id()}, .random_task_id = true};
  decide_sampling(context);
  return context;
}

ContextScope::ContextScope(Context& context) : outer_(this_thread.exchange_scoped(&context)) {}

ContextScope::~ContextScope() { this_thread.exchange_scoped(outer_); }

}  // namespace crosstrace
