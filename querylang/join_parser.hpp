// The parts of the grammar that From, Join and Exists share.
#pragma once

#include "syntax.hpp"
#include "token_stream.hpp"

namespace crosstrace::query {

// `NAME In`.
std::string_view parse_declaration(TokenStream& tokens);
std::vector<Selector> parse_sources(TokenStream& tokens);
// From `On`.
void parse_relation(TokenStream& tokens, syntax::Join& join);

}  // namespace crosstrace::query
