// The right-hand sides of Like and Matches.
#pragma once

#include <memory>
#include <string_view>

#include "crosstrace/result.hpp"

namespace re2 {
class RE2;
}

namespace crosstrace::query {

// Matching takes time linear in the text, and any thread may do it.
class Pattern {
 public:
  // Matches whole texts. `%` is any run, `_` any one character, and a backslash takes the next one literally.
  static Result<Pattern> like(std::string_view pattern);
  // RE2's syntax. Matches anywhere in a text.
  static Result<Pattern> regex(std::string_view pattern);

  // In RE2's syntax.
  std::string_view source() const;
  bool matches(std::string_view text) const;
  bool operator==(const Pattern& other) const;

 private:
  std::shared_ptr<const re2::RE2> regex_;
};

}  // namespace crosstrace::query
