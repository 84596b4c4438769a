// Assertions. Each is a query that ends in Require, so any source can answer it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "crosstrace/internal/limits.hpp"
#include "crosstrace/query/table.hpp"
#include "crosstrace/result.hpp"

namespace crosstrace::query {

inline constexpr std::size_t kLongestRules = 1 << 20;

struct Rule {
  std::string title;
  std::string query;
  bool allows_empty = false;
};

// Fails as compile() does, with the lines of the whole text.
Result<std::vector<Rule>> read_rules(std::string_view text, const Limits& limits = {});

// The columns of such a query's answer. It has a row for each group, or else one for each task with rows that break the
// requirement and one for all that meet it. A group's keys and aggregates follow.
enum RequireColumn : std::size_t { kHolds, kDoubtful, kRows, kTask, kEvent, kFirstDetail };

enum class Verdict { kHolds, kFails, kInconclusive };

struct Counterexample {
  TaskId task;
  EventId event;  // Of a From tuple that breaks the requirement. None for a group.
  std::uint64_t rows = 0;
  bool is_doubtful = false;  // A lost report could hide what the rule looks for.
  std::vector<std::pair<std::string, OwnedValue>> details;
};

struct Judgement {
  Verdict verdict = Verdict::kHolds;
  std::uint64_t rows = 0;
  std::vector<Counterexample> counterexamples;  // The doubtful ones last.
};

Judgement judge(const Rule& rule, const Table& answer);

}  // namespace crosstrace::query
