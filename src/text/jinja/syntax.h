#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

/// A parsed template. The comments list each kind's operands in order.
namespace moraine::text::jinja {

struct Expression {
  enum class Kind : uint8_t {
    kConstant,
    kVariable,
    kList,         ///< Items.
    kTuple,        ///< Items.
    kDict,         ///< A key, its value, and so on.
    kAttribute,    ///< Owner.
    kItem,         ///< Owner, key.
    kSlice,        ///< Owner, start, stop, step.
    kCall,         ///< Function, arguments.
    kFilter,       ///< Subject, arguments.
    kTest,         ///< Subject, arguments.
    kNamed,        ///< The value of an argument `name=value`.
    kUnpacked,     ///< The dict of an argument `**dict`.
    kCaptured,     ///< Stands for the text of the statement's body.
    kBinary,       ///< Left, right.
    kComparison,   ///< Two or more, as in `a < b <= c`.
    kSigned,       ///< A number, and 1 or -1.
    kNot,          ///< One.
    kAnd,          ///< Left, right.
    kOr,           ///< Left, right.
    kConditional,  ///< Condition, value if true, value if false.
  };

  Kind kind = Kind::kConstant;
  std::string name;
  std::vector<Expression> operands;
  std::vector<Operator> operators;  ///< One between each two operands.
  Value constant;
  int height = 1;
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    kPrint,  ///< The value; for `{% filter %}` also a body.
    kSet,    ///< Target, value; for the block form also a body.
    kIf,     ///< A condition for each body. `else` has `true`.
    kFor,    ///< Target, sequence, condition if any. The body and that of `else`.
    kMacro,  ///< Parameters: variables, or named defaults. The body.
    kCall,   ///< The call. A body that holds the macro `caller`.
    kScope,  ///< A target, its value, and so on. The body.
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kPrint;
  int line = 0;
  std::string name;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
};

}  // namespace moraine::text::jinja
