#include "db/statement.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "crosstrace/http.hpp"
#include "crosstrace/internal/limits.hpp"

namespace crosstrace::db {
namespace {

bool in_word(char letter) {
  return absl::ascii_isalnum(letter) || letter == '_' || letter == '$' || (letter & 0x80) != 0;
}

class Masker {
 public:
  Masker(std::string_view sql, Dialect dialect) : rest_(sql), is_mysql_(dialect == Dialect::kMysql) {}

  Statement run() {
    while (!rest_.empty()) {
      if (absl::ascii_isspace(rest_.front())) {
        take(1);
        add_space();
      } else if (const std::size_t comment = comment_size(); comment > 0) {
        read_comment(take(comment));
        add_space();
      } else if (const std::size_t literal = literal_size(); literal > 0) {
        read_.masked += '?';
        if (is_ambiguous(take(literal))) give_up();
      } else {
        read_.masked += take(rest_.front() == (is_mysql_ ? '`' : '"') ? quoted_size(0, false)
                                                                      : std::max<std::size_t>(1, word_size()));
      }
    }
    if (read_.masked.ends_with(' ')) read_.masked.pop_back();
    // One byte more than is recorded, so that it is marked as cut.
    return {read_.masked.substr(0, Limits().field_bytes + 1), read_.context};
  }

 private:
  char at(std::size_t index) const { return index < rest_.size() ? rest_[index] : '\0'; }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool is_ambiguous(std::string_view literal) const {
    const bool has_fixed_rules =
        !is_mysql_ && (literal.starts_with('$') || absl::ascii_tolower(literal.front()) == 'e');
    return !has_fixed_rules &&
           (literal.find("\\'") != std::string_view::npos || literal.find("\\\"") != std::string_view::npos);
  }

  void give_up() {
    const std::string_view rest = take(rest_.size());
    if (!rest.empty()) read_.masked += " …";
    if (const std::size_t comment = rest.rfind("/*"); comment != std::string_view::npos)
      read_comment(rest.substr(comment));
  }

  void add_space() {
    if (!read_.masked.empty() && !read_.masked.ends_with(' ')) read_.masked += ' ';
  }

  std::size_t word_size() const { return std::find_if_not(rest_.begin(), rest_.end(), in_word) - rest_.begin(); }

  std::size_t comment_size() const {
    // In MySQL, two dashes start a comment only before white space.
    if ((rest_.starts_with("--") && (!is_mysql_ || !absl::ascii_isgraph(at(2)))) || (is_mysql_ && at(0) == '#'))
      return rest_.find('\n');
    if (!rest_.starts_with("/*")) return 0;
    int depth = 1;
    std::size_t end = 2;
    for (; depth > 0 && end < rest_.size(); ++end) {
      const std::string_view pair = rest_.substr(end, 2);
      if (pair != "*/" && (is_mysql_ || pair != "/*")) continue;
      depth += pair == "*/" ? -1 : 1;
      ++end;
    }
    return end;
  }

  // Up to the closing quote of the one at `open`. A doubled quote closes nothing.
  std::size_t quoted_size(std::size_t open, bool has_escapes) const {
    std::size_t end = open + 1;
    for (; end < rest_.size(); ++end) {
      const bool is_quote = rest_[end] == rest_[open];
      if (is_quote && at(end + 1) != rest_[open]) return end + 1;
      if (is_quote || (has_escapes && rest_[end] == '\\')) ++end;
    }
    return end;
  }

  std::size_t number_size() const {
    std::size_t end = 1;
    while (in_word(at(end)) || at(end) == '.' ||
           ((at(end) == '+' || at(end) == '-') && absl::ascii_tolower(at(end - 1)) == 'e'))
      ++end;
    return end;
  }

  // $tag$...$tag$
  std::size_t dollar_quoted_size() const {
    std::size_t tag = 1;
    while (in_word(at(tag)) && at(tag) != '$') ++tag;
    if (at(tag) != '$' || absl::ascii_isdigit(at(1))) return 0;
    const std::size_t close = rest_.find(rest_.substr(0, tag + 1), tag + 1);
    return close != std::string_view::npos ? close + tag + 1 : close;
  }

  std::size_t literal_size() const {
    const char first = absl::ascii_tolower(at(0));
    if (first == '\'' || (is_mysql_ && first == '"')) return quoted_size(0, is_mysql_);
    if (at(1) == '\'' && std::string_view("benx").find(first) != std::string_view::npos)
      return quoted_size(1, is_mysql_ || first == 'e');
    if (absl::ascii_isdigit(first) || (first == '.' && absl::ascii_isdigit(at(1)))) return number_size();
    return first == '$' && !is_mysql_ ? dollar_quoted_size() : 0;
  }

  // /*key='value',key='value'*/
  void read_comment(std::string_view comment) {
    constexpr std::string_view kKey = "traceparent='";
    const std::size_t start = comment.find(kKey);
    if (start == std::string_view::npos) return;
    comment.remove_prefix(start + kKey.size());
    http::Headers headers;
    headers.add("traceparent", comment.substr(0, comment.find('\'')));
    if (auto context = read_request_context(headers)) read_.context = std::move(context);
  }

  std::string_view rest_;
  bool is_mysql_;
  Statement read_;
};

}  // namespace

Statement read_sql(std::string_view sql, Dialect dialect) { return Masker(sql, dialect).run(); }

}  // namespace crosstrace::db
