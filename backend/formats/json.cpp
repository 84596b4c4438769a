#include "crosstrace/backend/json.hpp"

#include <cmath>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "crosstrace/internal/unicode.hpp"

namespace crosstrace::backend {
namespace {

void write_string(std::string_view text, std::string& out) {
  out += '"';
  while (!text.empty()) {
    const Character character = take_character(text);
    if (!character.code) {
      out += "\uFFFD";
    } else if (is_control(*character.code)) {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", static_cast<std::uint32_t>(*character.code));
    } else {
      if (*character.code == '"' || *character.code == '\\') out += '\\';
      out += character.bytes;
    }
  }
  out += '"';
}

// Boost's serializer would leave both kinds of bad character in, and write 1.5 as 1.5E0.
void write(const json::value& value, std::string& out) {
  const char* separator = "";
  switch (value.kind()) {
    case json::kind::null: out += "null"; break;
    case json::kind::bool_: out += fmt::to_string(value.get_bool()); break;
    case json::kind::int64: out += fmt::to_string(value.get_int64()); break;
    case json::kind::uint64: out += fmt::to_string(value.get_uint64()); break;
    case json::kind::double_:
      out += std::isfinite(value.get_double()) ? fmt::to_string(value.get_double()) : "null";
      break;
    case json::kind::string: write_string(value.get_string(), out); break;
    case json::kind::array:
      out += '[';
      for (const json::value& item : value.get_array()) write(item, out.append(std::exchange(separator, ", ")));
      out += ']';
      break;
    case json::kind::object:
      out += '{';
      for (const auto& member : value.get_object()) {
        write_string(member.key(), out.append(std::exchange(separator, ", ")));
        write(member.value(), out.append(": "));
      }
      out += '}';
      break;
  }
}

}  // namespace

std::string to_json_text(const json::value& value) {
  std::string text;
  write(value, text);
  return text;
}

}  // namespace crosstrace::backend
