// JSON text.
#pragma once

#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "crosstrace/result.hpp"

namespace crosstrace::backend {

namespace json = boost::json;

Result<json::value> parse_json(std::string_view text);

// Always valid, and safe on a terminal: control characters are escaped, and bytes that are not UTF-8 become U+FFFD.
std::string to_json_text(const json::value& value);

}  // namespace crosstrace::backend
