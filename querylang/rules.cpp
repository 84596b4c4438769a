#include "crosstrace/query/rules.hpp"

#include <algorithm>

#include "crosstrace/query/operators.hpp"
#include "diagnostic.hpp"
#include "passes.hpp"

namespace crosstrace::query {

Result<std::vector<Rule>> read_rules(std::string_view text, const Limits& limits) {
  if (text.size() > kLongestRules) return Error{"the rules are over the limit of 1 MiB", kOverLimit};
  try {
    std::vector<Rule> rules;
    for (const syntax::Assertion& assertion : parse_assertions(text, limits.nesting)) {
      check(assertion.query, limits.nesting);
      rules.push_back({assertion.title, std::string(assertion.text), assertion.query.allows_empty});
    }
    return rules;
  } catch (const Diagnostic& diagnostic) {
    return Error{diagnostic.render(text), "syntax"};
  }
}

Judgement judge(const Rule& rule, const Table& answer) {
  Judgement judgement;
  for (const Row& row : answer.rows) {
    const auto rows = static_cast<std::uint64_t>(flatten(row.at(kRows).view()).number);
    judgement.rows += rows;
    if (rows == 0 || row.at(kHolds).view() == Value(true)) continue;
    Counterexample& found = judgement.counterexamples.emplace_back();
    found.rows = rows;
    found.is_doubtful = row.at(kDoubtful).view() == Value(true);
    found.task = parse_task_id(to_text(row.at(kTask).view())).value_or(TaskId());
    found.event = parse_event_id(to_text(row.at(kEvent).view())).value_or(EventId());
    for (std::size_t i = kFirstDetail; i < row.size(); ++i) found.details.emplace_back(answer.columns[i], row[i]);
  }
  std::ranges::stable_sort(judgement.counterexamples, {}, &Counterexample::is_doubtful);

  if (!judgement.counterexamples.empty()) {
    judgement.verdict = judgement.counterexamples.front().is_doubtful ? Verdict::kInconclusive : Verdict::kFails;
  } else if (judgement.rows == 0 && !rule.allows_empty) {
    judgement.verdict = Verdict::kFails;
  }
  return judgement;
}

}  // namespace crosstrace::query
