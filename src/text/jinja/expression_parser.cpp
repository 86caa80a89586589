#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/error.h"

namespace moraine::text::jinja {
namespace {

using enum Expression::Kind;
using enum Operator;

struct Spelling {
  std::string_view word;
  Operator op;
  size_t level;  ///< Higher binds tighter.
};

constexpr size_t kComparisonLevel = 0;
constexpr size_t kTightestLevel = 4;
constexpr auto kSpellings = std::to_array<Spelling>({{"==", kEqual, 0},
                                                     {"!=", kNotEqual, 0},
                                                     {"<", kLess, 0},
                                                     {"<=", kLessOrEqual, 0},
                                                     {">", kGreater, 0},
                                                     {">=", kGreaterOrEqual, 0},
                                                     {"in", kIn, 0},
                                                     {"+", kAdd, 1},
                                                     {"-", kSubtract, 1},
                                                     {"~", kConcatenate, 2},
                                                     {"*", kMultiply, 3},
                                                     {"/", kDivide, 3},
                                                     {"//", kFloorDivide, 3},
                                                     {"%", kModulo, 3},
                                                     {"**", kPower, 4}});

std::optional<Operator> take_operator(Cursor& cursor, size_t level) {
  if (level == kComparisonLevel && cursor.is_at("in", 1) && cursor.take("not") && cursor.take("in")) return kNotIn;
  for (const Spelling& spelling : kSpellings) {
    if (spelling.level == level && cursor.take(spelling.word)) return spelling.op;
  }
  return std::nullopt;
}

/// Whether an argument without brackets comes next, as in `x is divisibleby 3`.
bool is_at_bare_argument(const Cursor& cursor) {
  if (cursor.is_at(Lexeme::Kind::kName)) return !cursor.is_at("else") && !cursor.is_at("or") && !cursor.is_at("and");
  return cursor.is_at(Lexeme::Kind::kString) || cursor.is_at(Lexeme::Kind::kNumber) || cursor.is_at("[") ||
         cursor.is_at("{");
}

}  // namespace

Expression constant(Value value) { return {.constant = std::move(value)}; }

void ExpressionParser::attach(Expression& parent, Expression operand) {
  // A chain of operators makes a tall tree without any nesting in the source.
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > cursor_.limits().depth) {
    cursor_.refuse(fmt::format("an expression is deeper than the limit of {} levels", cursor_.limits().depth));
  }
  parent.operands.push_back(std::move(operand));
}

template <class... Operands>
Expression ExpressionParser::node(Expression::Kind kind, Operands... operands) {
  Expression result{kind};
  (attach(result, std::move(operands)), ...);
  return result;
}

Expression ExpressionParser::invocation(Expression::Kind kind, Expression subject, std::string name,
                                        std::vector<Expression> arguments) {
  Expression result = node(kind, std::move(subject));
  result.name = std::move(name);
  for (Expression& argument : arguments) attach(result, std::move(argument));
  return result;
}

template <class Read>
void ExpressionParser::separated(std::string_view closing, Read read) {
  while (!cursor_.take(closing)) {
    read();
    if (!cursor_.is_at(closing) && !cursor_.take(",")) cursor_.expect(closing);
  }
}

Expression ExpressionParser::tuple(Rule element) {
  Expression first = (this->*element)();
  if (!cursor_.is_at(",")) return first;
  Expression result = node(kTuple, std::move(first));
  while (cursor_.take(",") && !cursor_.is_at(")") && !cursor_.is_at("in") && !cursor_.is_at(Lexeme::Kind::kClose)) {
    attach(result, (this->*element)());
  }
  return result;
}

Expression ExpressionParser::target() {
  const Cursor::Level level(cursor_);
  if (cursor_.take("(")) {
    Expression inner = tuple(&ExpressionParser::target);
    cursor_.expect(")");
    return inner;
  }
  Expression variable{kVariable, cursor_.expect_name()};
  if (!cursor_.take(".")) return variable;
  return invocation(kAttribute, std::move(variable), cursor_.expect_name(), {});
}

Expression ExpressionParser::conditional() {
  const Cursor::Level level(cursor_);
  Expression value = disjunction();
  while (cursor_.take("if")) {
    Expression condition = disjunction();
    value =
        node(kConditional, std::move(condition), std::move(value), cursor_.take("else") ? conditional() : constant({}));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (cursor_.take("or")) left = node(kOr, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (cursor_.take("and")) left = node(kAnd, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  if (!cursor_.take("not")) return comparison();
  const Cursor::Level level(cursor_);
  return node(kNot, negation());
}

Expression ExpressionParser::comparison() {
  Expression chain = node(kComparison, binary(kComparisonLevel + 1));
  while (const std::optional<Operator> op = take_operator(cursor_, kComparisonLevel)) {
    chain.operators.push_back(*op);
    attach(chain, binary(kComparisonLevel + 1));
  }
  return std::move(chain.operators.empty() ? chain.operands[0] : chain);
}

Expression ExpressionParser::binary(size_t level) {
  if (level > kTightestLevel) return filtered();
  Expression left = binary(level + 1);
  while (const std::optional<Operator> op = take_operator(cursor_, level)) {
    left = node(kBinary, std::move(left), binary(level + 1));
    left.operators = {*op};
  }
  return left;
}

Expression ExpressionParser::filtered() {
  Expression value = unary();
  while (cursor_.is_at("|") || cursor_.is_at("is")) {
    value = cursor_.next().text == "|" ? filter(std::move(value)) : test(std::move(value));
  }
  return value;
}

Expression ExpressionParser::filter(Expression subject) {
  std::string name = cursor_.expect_name();
  return invocation(kFilter, std::move(subject), std::move(name), arguments());
}

Expression ExpressionParser::test(Expression subject) {
  const bool is_negated = cursor_.take("not");
  std::string name = cursor_.expect_name();
  const bool is_bare = is_at_bare_argument(cursor_);
  Expression result = invocation(kTest, std::move(subject), std::move(name), arguments());
  if (is_bare) attach(result, postfix());
  if (is_negated) return node(kNot, std::move(result));
  return result;
}

std::vector<Expression> ExpressionParser::arguments() {
  std::vector<Expression> list;
  if (!cursor_.take("(")) return list;
  separated(")", [&] {
    if (cursor_.take("**")) return list.push_back(invocation(kUnpacked, conditional(), "", {}));
    if (!cursor_.is_at("=", 1)) return list.push_back(conditional());
    std::string name = cursor_.expect_name();
    cursor_.expect("=");
    list.push_back(invocation(kNamed, conditional(), std::move(name), {}));
  });
  return list;
}

Expression ExpressionParser::unary() {
  if (!cursor_.is_at("-") && !cursor_.is_at("+")) return postfix();
  const Cursor::Level level(cursor_);
  const int64_t sign = cursor_.next().text == "-" ? -1 : 1;
  return node(kSigned, unary(), constant(sign));
}

Expression ExpressionParser::postfix() {
  Expression value = primary();
  while (true) {
    if (cursor_.take(".")) {
      value = cursor_.is_at(Lexeme::Kind::kNumber)
                  ? node(kItem, std::move(value), number())
                  : invocation(kAttribute, std::move(value), cursor_.expect_name(), {});
    } else if (cursor_.take("[")) {
      value = subscript(std::move(value));
      cursor_.expect("]");
    } else if (cursor_.is_at("(")) {
      value = invocation(kCall, std::move(value), "", arguments());
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  const auto bound = [&] { return cursor_.is_at(":") || cursor_.is_at("]") ? constant(nullptr) : conditional(); };
  Expression start = cursor_.is_at(":") ? constant(nullptr) : conditional();
  if (!cursor_.take(":")) return node(kItem, std::move(owner), std::move(start));
  Expression stop = bound();
  return node(kSlice, std::move(owner), std::move(start), std::move(stop),
              cursor_.take(":") ? bound() : constant(nullptr));
}

Expression ExpressionParser::primary() {
  if (cursor_.take("true") || cursor_.take("True")) return constant(true);
  if (cursor_.take("false") || cursor_.take("False")) return constant(false);
  if (cursor_.take("none") || cursor_.take("None")) return constant(nullptr);
  if (cursor_.is_at(Lexeme::Kind::kName)) return {kVariable, cursor_.next().text};
  if (cursor_.is_at(Lexeme::Kind::kNumber)) return number();
  if (!cursor_.is_at(Lexeme::Kind::kString)) return bracketed();
  MarkedText text;
  while (cursor_.is_at(Lexeme::Kind::kString)) text.append(cursor_.next().text);
  return constant(std::move(text));
}

Expression ExpressionParser::bracketed() {
  Expression result{kTuple};
  if (cursor_.take("(")) {
    if (!cursor_.is_at(")")) result = tuple();
    cursor_.expect(")");
  } else if (cursor_.take("[")) {
    result.kind = kList;
    separated("]", [&] { attach(result, conditional()); });
  } else if (cursor_.take("{")) {
    result.kind = kDict;
    separated("}", [&] {
      attach(result, conditional());
      cursor_.expect(":");
      attach(result, conditional());
    });
  } else {
    cursor_.refuse_expecting("a value");
  }
  return result;
}

Expression ExpressionParser::number() {
  const std::string& text = cursor_.next().text;
  const auto read = [&](auto value) {
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
      cursor_.refuse("a number needs more than 64 bits");
    }
    return constant(value);
  };
  return text.find_first_of(".eE") == std::string::npos ? read(int64_t{0}) : read(0.0);
}

}  // namespace moraine::text::jinja
