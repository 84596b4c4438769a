#include "formats/json_documents.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/value_stack.hpp>
#include <fmt/core.h>

#include "crosstrace/internal/limits.hpp"
#include "crosstrace/internal/text.hpp"

namespace crosstrace::backend {
namespace {

using json::error_code;
using json::string_view;

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kByteOrderMark = "\uFEFF";
constexpr std::string_view kCutKey = "\xff cut";
constexpr std::size_t kProgressStep = 4 << 20;

// Builds a document from the parser's calls, as Boost's own does, but can also close one that was left open.
class Builder {
 public:
  // Boost.JSON looks for these names.
  static constexpr std::size_t max_object_size = json::object::max_size();
  static constexpr std::size_t max_array_size = json::array::max_size();
  static constexpr std::size_t max_key_size = json::string::max_size();
  static constexpr std::size_t max_string_size = json::string::max_size();

  bool on_document_begin(error_code& /*error*/) {
    stack_.reset(json::make_shared_resource<json::monotonic_resource>());
    return true;
  }
  static bool on_document_end(error_code& /*error*/) { return true; }
  bool on_array_begin(error_code& /*error*/) { return open(false); }
  bool on_object_begin(error_code& /*error*/) { return open(true); }
  bool on_array_end(std::size_t /*size*/, error_code& /*error*/) { return close(); }
  bool on_object_end(std::size_t /*size*/, error_code& /*error*/) { return close(); }

  bool on_key_part(string_view part, std::size_t /*size*/, error_code& /*error*/) { return gather(part); }
  bool on_string_part(string_view part, std::size_t /*size*/, error_code& /*error*/) { return gather(part); }
  bool on_number_part(string_view part, error_code& /*error*/) { return gather(part); }
  static bool on_comment_part(string_view /*part*/, error_code& /*error*/) { return true; }
  static bool on_comment(string_view /*part*/, error_code& /*error*/) { return true; }

  bool on_key(string_view last, std::size_t /*size*/, error_code& /*error*/) {
    stack_.push_key(whole(last));
    open_.back().awaits_value = true;
    parts_.clear();
    return true;
  }
  bool on_string(string_view last, std::size_t /*size*/, error_code& /*error*/) {
    stack_.push_string(whole(last));
    return added();
  }
  bool on_int64(std::int64_t number, string_view /*last*/, error_code& /*error*/) {
    stack_.push_int64(number);
    return added();
  }
  bool on_uint64(std::uint64_t number, string_view /*last*/, error_code& /*error*/) {
    stack_.push_uint64(number);
    return added();
  }
  // Boost's own conversion is not correctly rounded.
  bool on_double(double number, string_view last, error_code& /*error*/) {
    stack_.push_double(parse_number<double>(whole(last)).value_or(number));
    return added();
  }
  bool on_bool(bool truth, error_code& /*error*/) {
    stack_.push_bool(truth);
    return added();
  }
  bool on_null(error_code& /*error*/) {
    stack_.push_null();
    return added();
  }

  json::value finish(bool whole_document) {
    if (!whole_document && open_.empty()) return {};
    for (error_code unused; !open_.empty(); close()) {
      if (open_.back().awaits_value) on_null(unused);
      if (!open_.back().is_object) continue;
      stack_.push_key(kCutKey);
      on_null(unused);
    }
    return stack_.release();
  }

 private:
  struct Container {
    bool is_object = false;
    bool awaits_value = false;
    std::size_t size = 0;
  };

  bool open(bool is_object) {
    open_.push_back({is_object});
    return true;
  }

  bool close() {
    const Container container = open_.back();
    open_.pop_back();
    container.is_object ? stack_.push_object(container.size) : stack_.push_array(container.size);
    return added();
  }

  bool added() {
    parts_.clear();
    if (!open_.empty()) open_.back() = {open_.back().is_object, false, open_.back().size + 1};
    return true;
  }

  bool gather(string_view part) {
    parts_.append(part);
    return true;
  }

  std::string_view whole(string_view last) { return parts_.empty() ? std::string_view(last) : parts_.append(last); }

  json::value_stack stack_;
  std::vector<Container> open_;
  std::string parts_;
};

struct Parsed {
  json::value document;
  std::size_t end = 0;  // Past the document, or at the damage.
  error_code error;
};

Parsed parse_one(std::string_view text, std::size_t start, std::size_t max_nesting,
                 const std::function<void(std::size_t)>& progress = nullptr) {
  json::parse_options options;
  options.max_depth = max_nesting;
  options.allow_trailing_commas = true;
  options.allow_invalid_utf8 = true;
  json::basic_parser<Builder> parser(options);

  std::size_t end = start;
  error_code error;
  while (!error && !parser.done()) {
    if (progress && end != start) progress(end);
    const std::string_view piece = text.substr(end, kProgressStep);
    end += parser.write_some(end + piece.size() < text.size(), piece.data(), piece.size(), error);
  }
  return {parser.handler().finish(!error), end, error};
}

std::size_t line_end(std::string_view text, std::size_t offset) {
  return std::min(text.find_first_of("\r\n", offset), text.size());
}

// Files that were joined may have a byte-order mark before any document.
std::size_t skip_space(std::string_view text, std::size_t offset) {
  while (true) {
    offset = std::min(text.find_first_not_of(kSpace, offset), text.size());
    if (!text.substr(offset).starts_with(kByteOrderMark)) return offset;
    offset += kByteOrderMark.size();
  }
}

// As in JSON Lines, where the damage to one line must not swallow the next.
bool next_line_is_document(std::string_view text, std::size_t offset, std::size_t max_nesting) {
  const std::size_t start = text.find_first_not_of("\r\n", line_end(text, offset));
  if (start == std::string_view::npos || (text[start] != '{' && text[start] != '[')) return false;
  const std::string_view line = text.substr(0, line_end(text, start));
  const Parsed parsed = parse_one(line, start, max_nesting);
  return !parsed.error && skip_space(line, parsed.end) == line.size();
}

}  // namespace

Result<void> read_json_documents(std::string_view text, std::size_t max_nesting, const JsonListener& listener) {
  bool recovering = false;
  for (std::size_t offset = skip_space(text, 0); offset < text.size();) {
    Parsed parsed = parse_one(text, offset, max_nesting, listener.progress);
    if (parsed.error == json::error::too_deep) {
      return Error{fmt::format("at byte {} it is nested deeper than the limit of {} (raise it with --max-nesting)",
                               parsed.end, max_nesting),
                   kOverLimit};
    }
    const bool first_damage = parsed.error && !recovering;
    const bool one_bad_line = first_damage && next_line_is_document(text, offset, max_nesting);
    const Parsed& read =
        one_bad_line ? parse_one(text.substr(0, line_end(text, offset)), offset, max_nesting) : std::move(parsed);

    if (first_damage)
      listener.damage(read.end,
                      read.error == json::error::incomplete ? "the JSON is cut short" : "the JSON is not valid");
    if (!read.document.is_null()) listener.document(read.document, offset, recovering);
    listener.progress(read.end);

    recovering |= first_damage && !one_bad_line;
    if (recovering) {
      offset = std::min(text.find('{', std::max(read.end, offset + 1)), text.size());
    } else {
      offset = skip_space(text, one_bad_line ? line_end(text, offset) : read.end);
    }
  }
  return {};
}

bool is_cut(const json::object& object) { return object.contains(kCutKey); }

Result<json::value> parse_json(std::string_view text) {
  Parsed parsed = parse_one(text, skip_space(text, 0), Limits().nesting);
  if (parsed.error || skip_space(text, parsed.end) != text.size())
    return Error{fmt::format("the JSON is not valid at byte {}", parsed.end)};
  return std::move(parsed.document);
}

}  // namespace crosstrace::backend
