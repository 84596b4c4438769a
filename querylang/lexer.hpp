// A query's text as tokens.
#pragma once

#include <string_view>
#include <vector>

#include "crosstrace/query/table.hpp"

namespace crosstrace::query {

struct Token {
  enum Kind { kWord, kNumber, kString, kSymbol, kEnd };

  Kind kind = kEnd;
  std::string_view text;  // As it is written. A word takes in any dots: `s.http.route`, or the `dns.` of `dns.*`.
  OwnedValue value{};     // Of a number or a string.
};

// The last token is kEnd. Throws a Diagnostic.
std::vector<Token> tokenize(std::string_view query);

}  // namespace crosstrace::query
