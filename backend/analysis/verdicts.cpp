#include "crosstrace/backend/verdicts.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "crosstrace/backend/describe.hpp"
#include "crosstrace/backend/json_forms.hpp"

namespace crosstrace::backend {

using query::Counterexample;
using query::Verdict;

std::string_view name_of(Verdict verdict) {
  return std::array{"holds", "fails", "inconclusive"}.at(static_cast<std::size_t>(verdict));
}

std::span<const Counterexample> first_of(const query::Judgement& judgement, std::size_t examples) {
  return std::span(judgement.counterexamples).first(std::min(examples, judgement.counterexamples.size()));
}

std::string summary_of(const query::Judgement& judgement) {
  const std::vector<Counterexample>& found = judgement.counterexamples;
  std::string rows = counted(judgement.rows, "row");
  if (judgement.verdict == Verdict::kHolds) return rows;
  if (found.empty()) return "it matches no row, so it checked nothing (add AllowEmpty if that is all right)";
  std::uint64_t broken = 0;
  std::set<TaskId> tasks;
  for (const Counterexample& each : found) {
    broken += each.rows;
    tasks.insert(each.task);
  }
  return fmt::format("{} of {}, in {}", broken, rows,
                     found.front().event ? counted(tasks.size(), "task") : counted(found.size(), "group"));
}

std::string summary_of(const Counterexample& example) {
  std::string text;
  for (const auto& [name, value] : example.details) text += fmt::format("{} = {}, ", name, human_text(value.view()));
  text += example.event ? fmt::format("event {} of task {}", to_string(example.event), to_string(example.task))
                        : "one of its tasks is " + to_string(example.task);
  return text + (example.is_doubtful ? ", where a lost report may hide what is looked for" : "");
}

json::object to_json(std::span<const Checked> all, std::size_t examples) {
  json::array assertions;
  for (const auto& [rule, judgement] : all) {
    json::array shown;
    for (const Counterexample& example : first_of(judgement, examples)) {
      json::object values;
      for (const auto& [name, value] : example.details) values[name] = to_json(value.view());
      shown.push_back(json::object{{"task", to_string(example.task)},
                                   {"event", to_json(example.event ? Value(example.event) : Value())},
                                   {"rows", example.rows},
                                   {"doubtful", example.is_doubtful},
                                   {"summary", summary_of(example)},
                                   {"values", std::move(values)}});
    }
    assertions.push_back(json::object{{"title", rule.title},
                                      {"verdict", name_of(judgement.verdict)},
                                      {"rows", judgement.rows},
                                      {"summary", summary_of(judgement)},
                                      {"counterexamples", std::move(shown)}});
  }
  return json::object{{"assertions", std::move(assertions)}};
}

}  // namespace crosstrace::backend
