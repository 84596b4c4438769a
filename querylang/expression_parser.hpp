// The grammar of expressions.
#pragma once

#include "syntax.hpp"
#include "token_stream.hpp"

namespace crosstrace::query {

// Refuses nesting beyond `max_nesting`, so that every later pass may recurse.
syntax::Node parse_expression(TokenStream& tokens, std::size_t max_nesting);

[[noreturn]] void fail_nesting(std::string_view place, std::size_t max_nesting);

}  // namespace crosstrace::query
