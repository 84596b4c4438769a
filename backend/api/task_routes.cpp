// The routes that give tasks: one, a list, or a summary of many.

#include "backend/analysis/comparison.hpp"
#include "backend/analysis/critical_path.hpp"
#include "backend/api/handlers.hpp"
#include "backend/api/pages.hpp"
#include "backend/evaluate/find_task.hpp"
#include "backend/summaries/summaries.hpp"
#include "backend/tree/describe.hpp"
#include "backend/tree/tree_json.hpp"
#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/xtr.hpp"

namespace crosstrace::backend {
namespace {

Result<ApiReply> about_task(Call& call, const std::function<Result<ApiReply>(const TaskTree&)>& render) {
  if (!parse_task_id(call.wildcard)) return not_a_task(call.wildcard);
  Result<ApiReply> reply;
  const auto visit = [&](const TaskTree& tree) { reply = render(tree); };
  if (auto found = with_typed_task(call.store, call.wildcard, call.budget, visit); !found) return found.error();
  return reply;
}

TaskFilter filter_from(Parameters& given, const std::string& prefix = "") {
  TaskFilter filter;
  given.take(parameters_of(filter), prefix);
  return filter;
}

template <typename Summarize>
Result<ApiReply> about_tasks(Call& call, Summarize summarize) {
  const TaskFilter filter = filter_from(call.parameters);
  if (auto checked = call.parameters.check(); !checked) return checked.error();
  return reply_with(summarize(call.store, filter, call.budget));
}

}  // namespace

Result<ApiReply> get_tree(Call& call) {
  return about_task(call, [](const TaskTree& tree) { return json_reply(to_json(tree)); });
}

Result<ApiReply> get_reports(Call& call) {
  return about_task(call, [&](const TaskTree& tree) {
    ApiReply reply{.body = xtr::header(), .content_type = "application/octet-stream"};
    BatchEncoder encoder(call.budget.limits);
    for (const Node& node : tree.nodes()) {
      if (node.event != nullptr) encoder.add(*node.event);
      if (encoder.full() || &node == &tree.nodes().back()) reply.body += xtr::frame(encoder.finish());
    }
    return reply;
  });
}

Result<ApiReply> get_critical_path(Call& call) {
  return about_task(call, [](const TaskTree& tree) { return reply_with(critical_path_table(tree, PathView::kSteps)); });
}

Result<ApiReply> get_outline(Call& call) {
  return about_task(call, [](const TaskTree& tree) -> Result<ApiReply> {
    auto outline = outline_json(tree);
    if (!outline) return outline.error();
    return json_reply(*std::move(outline));
  });
}

Result<ApiReply> get_saved_page(Call& call) {
  return about_task(call, [&](const TaskTree& tree) -> Result<ApiReply> {
    SavedPage page;
    const auto diagnose = [&](const DiagnosisOptions& options) {
      return DiagnosisQuestion{options}.answer(call.store, call.budget);
    };
    if (auto added = page.add(tree, diagnose); !added) return added.error();
    return ApiReply{.body = page.html(), .content_type = kHtml};
  });
}

Result<ApiReply> get_comparison(Call& call) {
  Parameters& given = call.parameters;
  const bool against_rest = given.flag("rest");
  const TaskFilter earlier = filter_from(given, "before.");
  const TaskFilter later = filter_from(given);
  const std::size_t most = given.number("limit", kChangesShown);
  if (auto checked = given.check(); !checked) return checked.error();

  const auto after = profile_tasks(call.store, later, false, call.budget);
  if (!after) return after.error();
  const auto before = against_rest ? profile_rest(call.store, earlier, later, call.budget)
                                   : profile_tasks(call.store, earlier, false, call.budget);
  auto table = before ? compare(*before, *after, most) : before;
  if (!table) return table.error();
  // A column has both durations and numbers, which JSON does not tell apart.
  table->columns.insert(table->columns.end() - 1, "type");
  for (query::Row& row : table->rows) row.insert(row.end() - 1, Value(type_name(type_of(row[row.size() - 2].view()))));
  return reply_with(table);
}

Result<ApiReply> get_dependencies(Call& call) { return about_tasks(call, find_dependencies); }

Result<ApiReply> get_call_tree(Call& call) { return about_tasks(call, merge_call_trees); }

Result<ApiReply> get_services(Call& call) { return about_tasks(call, summarize_services); }

Result<ApiReply> get_shapes(Call& call) { return about_tasks(call, list_shapes); }

Result<ApiReply> get_flow(Call& call) {
  return about_tasks(call, [&](const TaskSource& source, const TaskFilter& filter, const Budget& budget) {
    return merge_flows(source, filter, call.wildcard, budget);
  });
}

}  // namespace crosstrace::backend
