#include <fmt/core.h>

#include "crosstrace/internal/text.hpp"
#include "crosstrace/reporter.hpp"

namespace crosstrace {

Result<Sampling> parse_sampling(std::string_view text) {
  const std::string_view word = trim(text);
  if (equal_ignoring_case(word, "off")) return Sampling{0, true};
  const bool is_percent = word.ends_with('%');
  const double share = parse_number<double>(trim(word.substr(0, word.size() - (is_percent ? 1 : 0)))).value_or(-1) /
                       (is_percent ? 100 : 1);
  if (share >= 0 && share <= 1) return Sampling{share};
  return Error{fmt::format("expected a share from 0 to 1, a percentage or off, not '{}'", text)};
}

}  // namespace crosstrace
