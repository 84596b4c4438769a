#include "expression_text.hpp"

#include <algorithm>
#include <array>

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "crosstrace/query/operators.hpp"

namespace crosstrace::query {
namespace {

struct Spelling {
  Op op;
  std::string_view sign;
  int binding;  // The higher, the tighter.
};

constexpr int kTightest = 8;
constexpr auto kSpellings = std::to_array<Spelling>({
    {Op::kOr, "Or", 1},
    {Op::kAnd, "And", 2},
    {Op::kNot, "Not ", 3},
    {Op::kIsNull, "==", 4},
    {Op::kEqual, "==", 4},
    {Op::kNotEqual, "!=", 4},
    {Op::kLess, "<", 4},
    {Op::kLessOrEqual, "<=", 4},
    {Op::kGreater, ">", 4},
    {Op::kIn, "In", 4},
    {Op::kGreaterOrEqual, ">=", 4},
    {Op::kHas, "Has", 4},
    {Op::kMatches, "Matches", 4},
    {Op::kAdd, "+", 5},
    {Op::kSubtract, "-", 5},
    {Op::kMultiply, "*", 6},
    {Op::kDivide, "/", 6},
    {Op::kRemainder, "%", 6},
    {Op::kNegate, "-", 7},
    {Op::kInSubnet, "InSubnet", kTightest},
    {Op::kBucket, "Bucket", kTightest},
    {Op::kUnless, "Unless", kTightest},
});

Spelling spelling_of(Op op) {
  const auto* const found = std::ranges::find(kSpellings, op, &Spelling::op);
  return found != kSpellings.end() ? *found : Spelling{op, "", kTightest};
}

}  // namespace

std::string literal_text(const Value& value) {
  switch (type_of(value)) {
    case ValueType::kNull: return "null";
    case ValueType::kText: return '"' + absl::StrReplaceAll(to_text(value), {{"\"", "\\\""}, {"\n", "\\n"}}) + '"';
    case ValueType::kDuration: return absl::FormatDuration(absl::FromChrono(std::get<Duration>(value)));
    case ValueType::kTimestamp:
      return '"' + absl::FormatTime(absl::FromChrono(std::get<Timestamp>(value)), absl::UTCTimeZone()) + '"';
    default: return to_text(value);
  }
}

std::string expression_text(const Expression& expression, std::span<const std::string> names) {
  const auto [op, sign, binding] = spelling_of(expression.op);
  std::vector<std::string> operands;
  for (const Expression& operand : expression.operands) {
    const bool is_looser =
        binding != kTightest && spelling_of(operand.op).binding < binding + (operands.empty() ? 0 : 1);
    operands.push_back(fmt::format(fmt::runtime(is_looser ? "({})" : "{}"), expression_text(operand, names)));
  }
  std::string constant = literal_text(expression.constant.view());
  const std::string_view negation = expression.negated ? "Not " : "";
  switch (op) {
    case Op::kConstant: return constant;
    case Op::kSlot: return names[expression.slot];
    case Op::kNot:
    case Op::kNegate: return fmt::format("{}{}", sign, operands.front());
    case Op::kIsNull: return operands.front() + " == null";
    case Op::kIn:
      return fmt::format("{} {}In ({})", operands.front(), negation, fmt::join(std::span(operands).subspan(1), ", "));
    case Op::kMatches: {
      const bool is_like = Value(expression.pattern->source()) != expression.constant.view();
      return fmt::format("{} {}{} {}", operands.front(), negation, is_like ? "Like" : sign, constant);
    }
    case Op::kInSubnet: return fmt::format("{}({}, {})", sign, operands.front(), constant);
    case Op::kBucket:
    case Op::kUnless: return fmt::format("{}({})", sign, fmt::join(operands, ", "));
    default: return fmt::to_string(fmt::join(operands, fmt::format(" {}{} ", negation, sign)));
  }
}

}  // namespace crosstrace::query
