#include "print_judgement.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "crosstrace/backend/describe.hpp"
#include "crosstrace/backend/json_forms.hpp"
#include "print_tree.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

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

std::string describe(const Counterexample& example) {
  std::string text;
  for (const auto& [name, value] : example.details)
    text += fmt::format("{} = {}, ", name, backend::human_text(value.view()));
  text += example.event ? fmt::format("event {} of task {}", to_string(example.event), to_string(example.task))
                        : "one of its tasks is " + to_string(example.task);
  return text + (example.is_doubtful ? ", where a lost report may hide what is looked for" : "");
}

// XML has no way to write most control characters.
std::string xml_text(std::string_view text) {
  return absl::StrReplaceAll(
      printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"\uFFFE", "\\ufffe"}, {"\uFFFF", "\\uffff"}});
}

}  // namespace

Result<void> print_judgement(const Checked& checked, Source& source, std::size_t examples) {
  const Verdict verdict = checked.judgement.verdict;
  const Style colour = std::array{Style::kGreen, Style::kRed, Style::kYellow}.at(static_cast<std::size_t>(verdict));
  fmt::print("{}  {}: {}\n", styled(fmt::format("{:<12}", name_of(verdict)), colour), printable(checked.rule.title),
             summary_of(checked.judgement));
  for (const Counterexample& example : first_of(checked.judgement, examples)) {
    fmt::print("\n{}\n", printable(describe(example)));
    const auto draw = [&](const backend::TaskTree& tree) { print_tree(tree, {.focus = example.event}); };
    if (auto drawn = source.with_task(example.task, draw); !drawn) return drawn;
  }
  if (!first_of(checked.judgement, examples).empty()) fmt::print("\n");
  return {};
}

std::string judgements_json(const std::vector<Checked>& all) {
  namespace json = boost::json;
  json::array assertions;
  for (const auto& [rule, judgement] : all) {
    json::array examples;
    for (const Counterexample& example : judgement.counterexamples) {
      json::object values;
      for (const auto& [name, value] : example.details) values[name] = backend::to_json(value.view());
      examples.push_back(json::object{{"task", to_string(example.task)},
                                      {"event", backend::to_json(example.event ? Value(example.event) : Value())},
                                      {"rows", example.rows},
                                      {"doubtful", example.is_doubtful},
                                      {"values", std::move(values)}});
    }
    assertions.push_back(json::object{{"title", rule.title},
                                      {"verdict", name_of(judgement.verdict)},
                                      {"rows", judgement.rows},
                                      {"counterexamples", std::move(examples)}});
  }
  return backend::to_json_text(json::object{{"assertions", std::move(assertions)}}) + '\n';
}

std::string judgements_junit(const std::vector<Checked>& all, const std::string& suite, std::size_t examples) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count_if(all, [verdict](const Checked& each) { return each.judgement.verdict == verdict; });
  };
  std::string xml = fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="{}" tests="{}" failures="{}" errors="{}">
)",
                                xml_text(suite), all.size(), count(Verdict::kFails), count(Verdict::kInconclusive));
  for (const auto& [rule, judgement] : all) {
    xml += fmt::format(R"(  <testcase classname="{}" name="{}">)", xml_text(suite), xml_text(rule.title));
    if (judgement.verdict != Verdict::kHolds) {
      std::string lines;
      for (const Counterexample& example : first_of(judgement, examples)) lines += xml_text(describe(example)) + '\n';
      xml += fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                         judgement.verdict == Verdict::kFails ? "failure" : "error", name_of(judgement.verdict),
                         xml_text(summary_of(judgement)), lines);
    }
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n";
}

}  // namespace crosstrace::cli
