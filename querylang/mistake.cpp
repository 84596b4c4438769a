#include "crosstrace/query/mistake.hpp"

#include "crosstrace/query/plan.hpp"
#include "crosstrace/query/rules.hpp"
#include "diagnostic.hpp"
#include "passes.hpp"

namespace crosstrace::query {

std::optional<Mistake> mistake_in_query(std::string_view text, const Limits& limits) {
  if (text.size() > limits.query_bytes) return Mistake{.message = compile(text, limits).error().message};
  try {
    check(parse(text, limits.nesting), limits.nesting);
    return std::nullopt;
  } catch (const Diagnostic& diagnostic) {
    return diagnostic.locate(text);
  }
}

std::optional<Mistake> mistake_in_rules(std::string_view text, const Limits& limits) {
  if (text.size() > kLongestRules) return Mistake{.message = read_rules(text, limits).error().message};
  try {
    for (const syntax::Assertion& assertion : parse_assertions(text, limits.nesting))
      check(assertion.query, limits.nesting);
    return std::nullopt;
  } catch (const Diagnostic& diagnostic) {
    return diagnostic.locate(text);
  }
}

}  // namespace crosstrace::query
