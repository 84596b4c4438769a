#include "crosstrace/current_context.hpp"

#include "sampling/decisions.hpp"
#include "thread_state.hpp"

namespace crosstrace {

Context& current_context() { return this_thread.context(); }

Context new_task(std::string_view entry_point, std::string_view route) {
  return sampling::start_task({entry_point, route});
}

ContextScope::ContextScope(Context& context) : outer_(this_thread.exchange_scoped(&context)) {}

ContextScope::~ContextScope() { this_thread.exchange_scoped(outer_); }

}  // namespace crosstrace
