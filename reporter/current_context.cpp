#include "crosstrace/current_context.hpp"

#include "thread_state.hpp"

namespace crosstrace {

Context& current_context() { return this_thread.context(); }

Context new_task() { return {.task = {this_thread.random_id(), this_thread.random_id()}, .random_task_id = true}; }

ContextScope::ContextScope(Context& context) : outer_(this_thread.exchange_scoped(&context)) {}

ContextScope::~ContextScope() { this_thread.exchange_scoped(outer_); }

}  // namespace crosstrace
