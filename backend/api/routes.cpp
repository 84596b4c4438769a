#include "api/routes.hpp"

#include <algorithm>
#include <array>

#include <boost/url/parse.hpp>
#include <fmt/core.h>

#include "api/live_routes.hpp"
#include "crosstrace/backend/comparison.hpp"
#include "crosstrace/backend/critical_path.hpp"
#include "crosstrace/backend/diagnosis.hpp"
#include "crosstrace/backend/ingest.hpp"
#include "crosstrace/backend/json_forms.hpp"
#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/text.hpp"
#include "crosstrace/internal/xtr.hpp"

namespace crosstrace::backend {
namespace {

Result<ApiReply> health(Call& /*call*/) { return ApiReply{.body = "ok\n", .content_type = "text/plain"}; }

Result<ApiReply> take_reports(Call& call) {
  const auto events = ingest(call.store, call.body, call.budget.limits);
  if (!events) return events.error();
  return json_reply(json::object{{"events", *events}});
}

Result<ApiReply> answer_query(Call& call) {
  if (auto added = call.parameters.add_json(call.body); !added) return added.error();
  const std::string text = call.parameters.text("query");
  const TimeRange time = call.parameters.time_range();
  if (auto checked = call.parameters.check(); !checked) return checked.error();
  const auto plan = query::compile(text, call.budget.limits);
  if (!plan) return plan.error();
  return table_reply(evaluate(*plan, call.store, time, call.budget));
}

TaskFilter filter_from(Parameters& given) {
  return {given.time_range(), given.text("service"), given.text("tracepoint"), given.flag("errors"),
          Duration(given.number<Duration::rep>("minDuration", 0))};
}

Result<TaskId> task_from(std::string_view text) {
  if (const auto task = parse_task_id(text)) return *task;
  return Error{fmt::format("\"{:.40}\" is not a task ID: expected hex digits", text)};
}

Result<ApiReply> find_tasks(Call& call) {
  TaskFilter filter = filter_from(call.parameters);
  filter.limit = call.parameters.number("limit", filter.limit);
  if (auto checked = call.parameters.check(); !checked) return checked.error();
  return table_reply(list_tasks(call.store, filter, call.budget));
}

Result<ApiReply> profile(Call& call) {
  const TaskFilter filter = filter_from(call.parameters);
  const bool of_others = call.parameters.flag("others");
  if (auto checked = call.parameters.check(); !checked) return checked.error();
  return table_reply(profile_tasks(call.store, filter, of_others, call.budget));
}

Result<ApiReply> find_causes(Call& call) {
  Parameters& given = call.parameters;
  DiagnosisOptions options{.time = given.time_range(), .now = std::chrono::system_clock::now()};
  options.slow = Duration(given.number("slow", options.slow.count()));
  options.limit = std::min(given.number("limit", options.limit), call.budget.limits.groups);
  if (const std::string text = given.text("task"); !text.empty()) {
    const auto task = task_from(text);
    if (!task) return task.error();
    options.task = *task;
  }
  if (auto checked = given.check(); !checked) return checked.error();
  const auto diagnosis = diagnose(call.store, options, call.budget);
  if (!diagnosis) return diagnosis.error();
  return json_reply(to_json(*diagnosis));
}

Result<ApiReply> find_tracepoints(Call& call) {
  const bool is_live = call.parameters.flag("live");
  const TimeRange time = is_live ? TimeRange() : call.parameters.time_range();
  if (auto checked = call.parameters.check(); !checked) return checked.error();
  return table_reply(is_live ? call.live.tracepoints() : list_tracepoints(call.store, time, call.budget));
}

ApiReply tree_reply(const TaskTree& tree, const Limits& /*limits*/) { return json_reply(to_json(tree)); }

ApiReply path_reply(const TaskTree& tree, const Limits& /*limits*/) {
  return json_reply(to_typed_json(critical_path_table(tree, PathView::kSteps)));
}

ApiReply xtr_reply(const TaskTree& tree, const Limits& limits) {
  ApiReply reply{.body = xtr::header(), .content_type = "application/octet-stream"};
  BatchEncoder encoder(limits);
  for (const Node& node : tree.nodes()) {
    if (node.event != nullptr) encoder.add(*node.event);
    if (encoder.full() || &node == &tree.nodes().back()) reply.body += xtr::frame(encoder.finish());
  }
  return reply;
}

template <ApiReply (*Render)(const TaskTree&, const Limits&)>
Result<ApiReply> get_task(Call& call) {
  const auto task = task_from(call.wildcard);
  if (!task) return task.error();
  ApiReply reply;
  const Limits& limits = call.budget.limits;
  if (auto found = with_task(call.store, *task, limits, [&](const TaskTree& tree) { reply = Render(tree, limits); });
      !found)
    return found.error();
  return reply;
}

struct Route {
  std::string_view method;
  std::string_view path;
  Result<ApiReply> (*handle)(Call&);
};

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "/healthz", health},
    {"POST", "/v1/reports", take_reports},
    {"GET", "/v1/query", answer_query},
    {"POST", "/v1/query", answer_query},
    {"GET", "/v1/tracepoints", find_tracepoints},
    {"GET", "/v1/tasks", find_tasks},
    {"GET", "/v1/tasks/*", get_task<tree_reply>},
    {"GET", "/v1/tasks/*/reports", get_task<xtr_reply>},
    {"GET", "/v1/tasks/*/critical-path", get_task<path_reply>},
    {"GET", "/v1/diagnosis", find_causes},
    {"GET", "/v1/profile", profile},
    {"POST", "/v1/live", install_live_query},
    {"GET", "/v1/live", list_live_queries},
    {"GET", "/v1/live/*", read_live_query},
    {"DELETE", "/v1/live/*", remove_live_query},
    {"GET", "/metrics", scrape_metrics},
    {"POST", "/v1/advice", give_advice},
});

bool matches(std::string_view pattern, std::string_view path, std::string_view& wildcard) {
  return std::ranges::equal(split(pattern, '/'), split(path, '/'),
                            [&](std::string_view wanted, std::string_view given) {
                              if (wanted == "*") wildcard = given;
                              return wanted == "*" || wanted == given;
                            });
}

unsigned status_of(const Error& error, const Route& route) {
  if (error.cause == kNotFound) return 404;
  if (error.cause == kOverLimit) return route.handle == take_reports ? 413 : 422;
  return error.cause == "store" || error.cause == "cancelled" ? 503 : 400;
}

}  // namespace

ApiReply error_reply(unsigned status, std::string_view message) {
  ApiReply reply = json_reply(json::object{{"error", message}});
  reply.status = status;
  return reply;
}

ApiReply route(const ApiRequest& request, Store& store, LiveQueries& live, const Budget& budget) {
  const auto url = boost::urls::parse_origin_form(request.target);
  if (!url) return error_reply(400, "the URL is malformed (percent-encode its parameters)");
  Call call{request.body, {}, {}, store, live, budget};
  for (const auto& parameter : url->params()) call.parameters.add(parameter.key, parameter.value);

  bool path_exists = false;
  for (const Route& each : kRoutes) {
    if (!matches(each.path, url->encoded_path(), call.wildcard)) continue;
    path_exists = true;
    if (each.method != request.method) continue;
    Result<ApiReply> reply = each.handle(call);
    return reply ? *std::move(reply) : error_reply(status_of(reply.error(), each), reply.error().message);
  }
  if (path_exists) return error_reply(405, fmt::format("this path takes no {:.20}", request.method));
  return error_reply(404, "there is no such path (try /v1/tasks)");
}

bool is_question(const ApiRequest& request) {
  constexpr std::array kStarts{"/v1/query", "/v1/tasks", "/v1/tracepoints", "/v1/diagnosis", "/v1/profile"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return request.target.starts_with(start); });
}

}  // namespace crosstrace::backend
