#include "crosstrace/traced_queue.hpp"

#include "crosstrace/current_context.hpp"
#include "crosstrace/tracepoint.hpp"

namespace crosstrace::detail {
namespace {

CROSSTRACE_POINT(kPush, "queue.push", (queue, std::string_view));
CROSSTRACE_POINT(kFlush, "queue.flush", (queue, std::string_view));
CROSSTRACE_OPERATION(kBatch, "queue.batch", (queue, std::string_view), (items, std::size_t));

}  // namespace

Origin record_push(std::string_view queue) {
  kPush.emit(queue);
  return Origin::here();
}

Origin record_flush(std::string_view queue) {
  kFlush.emit(queue);
  return Origin::here();
}

void run_batch(std::string_view queue, std::span<const Origin> submitters, const Origin& trigger,
               const std::function<void()>& work) {
  Context own;
  const ContextScope scope(own);
  const auto batch = kBatch.begin(queue, submitters.size());
  for (const Origin& submitter : submitters) link_from(submitter, LinkKind::kSubmitted);
  link_from(trigger, LinkKind::kTriggered);
  work();
}

}  // namespace crosstrace::detail
