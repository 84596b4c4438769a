#include <algorithm>

#include "crosstrace/http.hpp"
#include "crosstrace/internal/text.hpp"

namespace crosstrace::http {
namespace {

std::string on_one_line(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(
      line, [](char c) { return c == '\r' || c == '\n' || c == '\0'; }, ' ');
  return line;
}

}  // namespace

std::vector<std::string_view> Headers::values(std::string_view name) const {
  std::vector<std::string_view> found;
  for (const auto& [key, value] : fields_) {
    if (equal_ignoring_case(key, name)) found.emplace_back(value);
  }
  return found;
}

void Headers::add(std::string_view name, std::string_view value) {
  fields_.emplace_back(on_one_line(name), on_one_line(value));
}

void Headers::remove(std::string_view name) {
  std::erase_if(fields_, [name](const Field& field) { return equal_ignoring_case(field.first, name); });
}

std::string_view Headers::get(std::string_view name) const {
  const auto found =
      std::ranges::find_if(fields_, [name](const Field& field) { return equal_ignoring_case(field.first, name); });
  return found != fields_.end() ? found->second : std::string_view();
}

bool Headers::lists(std::string_view name, std::string_view member) const {
  return std::ranges::any_of(list_members(values(name)),
                             [member](std::string_view each) { return equal_ignoring_case(each, member); });
}

}  // namespace crosstrace::http
