#include "print_judgement.hpp"

#include <algorithm>
#include <array>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "print_tree.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

using backend::first_of;
using backend::name_of;
using backend::summary_of;
using query::Counterexample;
using query::Verdict;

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
    fmt::print("\n{}\n", printable(summary_of(example)));
    const auto draw = [&](const backend::TaskTree& tree) { print_tree(tree, {.focus = example.event}); };
    if (auto drawn = source.with_task(example.task, draw); !drawn) return drawn;
  }
  if (!first_of(checked.judgement, examples).empty()) fmt::print("\n");
  return {};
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
      for (const Counterexample& example : first_of(judgement, examples)) lines += xml_text(summary_of(example)) + '\n';
      xml += fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                         judgement.verdict == Verdict::kFails ? "failure" : "error", name_of(judgement.verdict),
                         xml_text(summary_of(judgement)), lines);
    }
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n";
}

}  // namespace crosstrace::cli
