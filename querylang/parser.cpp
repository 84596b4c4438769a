#include "crosstrace/query/operators.hpp"
#include "diagnostic.hpp"
#include "expression_parser.hpp"
#include "passes.hpp"

namespace crosstrace::query {
namespace {

class Parser {
 public:
  Parser(std::string_view text, std::size_t max_nesting) : tokens_(text), max_nesting_(max_nesting) {}

  syntax::Query query() {
    syntax::Query query;
    tokens_.expect("From");
    query.from.variable = declaration();
    query.from.sources = sources();
    while (clause(query)) {
    }
    if (tokens_.accept("GroupBy")) query.group_by = list_of(&Parser::expression);
    tokens_.expect("Select");
    query.columns = list_of(&Parser::column);
    if (tokens_.accept("OrderBy")) query.order_by = list_of(&Parser::ordering);
    if (tokens_.accept("Limit")) query.limit = count();
    tokens_.accept_operator(";");
    if (tokens_.peek().kind != Token::kEnd) tokens_.fail("the end of the query");
    return query;
  }

 private:
  bool clause(syntax::Query& query) {
    if (tokens_.accept("Join")) {
      query.clauses.emplace_back(join());
    } else if (tokens_.accept("Where")) {
      query.clauses.emplace_back(syntax::Where{expression()});
    } else if (tokens_.accept("Let")) {
      const std::string_view name = tokens_.expect_name("a name");
      tokens_.expect("=");
      query.clauses.emplace_back(syntax::Let{name, expression()});
    } else {
      return false;
    }
    return true;
  }

  std::string_view declaration() {
    const std::string_view variable = tokens_.expect_name("a variable");
    tokens_.expect("In");
    return variable;
  }

  syntax::Join join() {
    syntax::Join join;
    join.variable = declaration();
    if (tokens_.at("(")) throw Diagnostic(tokens_.peek().text, "subqueries are not supported yet");
    if (tokens_.at("(", 1)) {
      join.pick = pick();
      tokens_.expect("(");
      join.sources = sources();
      tokens_.expect(")");
    } else {
      join.sources = sources();
    }
    tokens_.expect("On");
    join.earlier = tokens_.expect_name("a variable");
    tokens_.expect("->");
    join.later = tokens_.expect_name("a variable");
    return join;
  }

  Pick pick() {
    if (tokens_.accept("First")) return Pick::kFirst;
    tokens_.expect("MostRecent");
    return Pick::kMostRecent;
  }

  std::vector<Selector> sources() { return list_of(&Parser::source); }

  Selector source() {
    if (tokens_.accept_operator("*")) return {"", true};
    const Token& token = tokens_.peek();
    if (token.kind == Token::kString) {
      std::string name = to_text(tokens_.take().value.view());
      if (tokens_.at(".begin") || tokens_.at(".end")) name += tokens_.take().text;
      return {std::move(name)};
    }
    if (token.kind != Token::kWord || TokenStream::is_keyword(token.text))
      tokens_.fail("a tracepoint, such as http.server, dns.* or *");
    if (tokens_.at("(", 1))
      throw Diagnostic(token.text, "expected a tracepoint (First and MostRecent go right after a Join's In)");
    tokens_.take();
    if (token.text.ends_with('.')) tokens_.expect("*");
    return {std::string(token.text), token.text.ends_with('.')};
  }

  syntax::Node expression() { return parse_expression(tokens_, max_nesting_); }

  syntax::Column column() {
    syntax::Column column{expression()};
    if (!tokens_.accept("As")) return column;
    const bool quoted = tokens_.peek().kind == Token::kString;
    column.alias =
        quoted ? to_text(tokens_.take().value.view()) : std::string(tokens_.expect_name("a name for the column"));
    return column;
  }

  syntax::Ordering ordering() {
    syntax::Ordering ordering{expression()};
    ordering.descending = !tokens_.accept_operator("Asc") && tokens_.accept("Desc");
    return ordering;
  }

  std::size_t count() {
    const Value value = tokens_.peek().value.view();
    if (type_of(value) != ValueType::kInteger) tokens_.fail("a whole number");
    tokens_.take();
    return std::get<std::int64_t>(value);
  }

  template <typename Item>
  std::vector<Item> list_of(Item (Parser::*item)()) {
    std::vector<Item> items;
    do {
      items.push_back((this->*item)());
    } while (tokens_.accept(","));
    return items;
  }

  TokenStream tokens_;
  std::size_t max_nesting_;
};

}  // namespace

syntax::Query parse(std::string_view text, std::size_t max_nesting) { return Parser(text, max_nesting).query(); }

}  // namespace crosstrace::query
