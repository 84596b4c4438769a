// When two values count as one, for groups and for distinct values.
#pragma once

#include <string>

#include "crosstrace/value.hpp"

namespace crosstrace::query {

// Values that count as one, and only those, give equal bytes. 200, 200.0 and "200" do, as they are equal. "0200" is
// another: text that is not a number's usual spelling may well be a name.
void append_key(const Value& value, std::string& bytes);

}  // namespace crosstrace::query
