#include "text/jinja/evaluator.h"

#include <span>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"

namespace moraine::text::jinja {

using enum Expression::Kind;

Value Evaluator::evaluate(const Expression& expression) const {
  const Budget::Level level(budget_);
  switch (expression.kind) {
    case kConstant:
      return expression.constant;
    case kVariable:
      return scope_.get(expression.name);
    case kCaptured:
      return captured_;
    case kNamed:
    case kUnpacked:
      return evaluate(expression.operands[0]);
    case kList:
    case kTuple:
    case kDict:
      return pay_to_keep(literal(expression), budget_);
    case kAttribute:
    case kItem:
    case kSlice:
      return access(expression);
    case kCall:
      return call(expression);
    case kFilter:
    case kTest:
      return filter_or_test(expression);
    case kBinary:
    case kComparison:
    case kSigned:
      return operation(expression);
    default:
      return choice(expression);
  }
}

Value Evaluator::literal(const Expression& expression) const {
  List items;
  for (const Expression& operand : expression.operands) items.push_back(evaluate(operand));
  if (expression.kind != kDict)
    return {std::move(items), expression.kind == kList ? Value::Kind::kList : Value::Kind::kTuple};
  Dict entries;
  for (size_t i = 0; i < items.size(); i += 2) put(entries, items[i], items[i + 1], budget_);
  return entries;
}

Value Evaluator::access(const Expression& expression) const {
  const std::vector<Expression>& operands = expression.operands;
  const Value owner = evaluate(operands[0]);
  if (expression.kind == kAttribute) return get_attribute(owner, expression.name, budget_);
  if (expression.kind == kSlice) {
    return pay_to_keep(get_slice(owner, evaluate(operands[1]), evaluate(operands[2]), evaluate(operands[3]), budget_),
                       budget_);
  }
  Value item = get_item(owner, evaluate(operands[1]), budget_);
  const Value& written_key = operands[1].constant;
  return item.is_defined() || !written_key.is_string() ? item : Value::undefined(written_key.view());
}

Value Evaluator::operation(const Expression& expression) const {
  Value left = evaluate(expression.operands[0]);
  if (expression.kind == kSigned) {
    if (!left.is_number()) left.fail_expecting("a number");
    return apply(Operator::kMultiply, left, expression.operands[1].constant, budget_);
  }
  // A comparison goes on for as long as it holds. Any other operation has one operator.
  for (size_t i = 0;; ++i) {
    Value right = evaluate(expression.operands[i + 1]);
    Value result = apply(expression.operators[i], left, right, budget_);
    if (i + 1 == expression.operators.size() || !result.is_true()) return result;
    left = std::move(right);
  }
}

Value Evaluator::choice(const Expression& expression) const {
  Value first = evaluate(expression.operands[0]);
  if (expression.kind == kNot) return !first.is_true();
  if (expression.kind == kConditional) return evaluate(expression.operands[first.is_true() ? 1 : 2]);
  return first.is_true() == (expression.kind == kOr) ? first : evaluate(expression.operands[1]);
}

Value Evaluator::filter_or_test(const Expression& expression) const {
  Call invocation = arguments(expression, evaluate(expression.operands[0]));
  return expression.kind == kTest ? apply_test(expression.name, invocation) : apply_filter(expression.name, invocation);
}

Value Evaluator::call(const Expression& expression, const Dict& extra) const {
  const Value callee = evaluate(expression.operands[0]);
  Call invocation = arguments(expression, callee.function().self);
  invocation.named.insert(invocation.named.end(), extra.begin(), extra.end());
  return run(callee.function().body, invocation);
}

Call Evaluator::arguments(const Expression& expression, Value self) const {
  Call invocation{budget_, std::move(self)};
  for (const Expression& argument : std::span(expression.operands).subspan(1)) {
    if (argument.kind == kNamed) {
      invocation.named.emplace_back(pay_to_keep(MarkedText(argument.name), budget_), evaluate(argument));
    } else if (argument.kind == kUnpacked) {
      const Value entries = evaluate(argument);
      budget_.spend(entries.dict().size());
      for (const auto& [name, value] : entries.dict()) {
        if (!name.is_string()) name.fail_expecting("the name of an argument");
        invocation.named.emplace_back(name, value);
      }
    } else {
      invocation.positional.push_back(evaluate(argument));
    }
  }
  return invocation;
}

}  // namespace moraine::text::jinja
