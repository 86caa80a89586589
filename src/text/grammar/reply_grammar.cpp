#include "text/grammar/reply_grammar.h"

#include <deque>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "text/grammar/json_rules.h"
#include "text/grammar/keywords.h"
#include "text/reply/call_syntax.h"
#include "text/reply/json_text.h"
#include "text/reply/parameter_types.h"

namespace moraine::text {
namespace {

constexpr size_t kMaxSchemaBytes = 256 * kKiB;
constexpr int kAttemptsWithSchemas = 3;
constexpr std::string_view kNoParameters = R"({"properties": {}})";

std::vector<std::string> marks_in_arguments(const CallSyntax& syntax) {
  if (syntax.layout == CallLayout::kMarked) return {std::string(kQuoteMark)};
  if (syntax.is_json()) return {};
  return {std::string(syntax.parameter_open), std::string(syntax.parameter_close), std::string(syntax.call_close)};
}

Schema& add_schema(std::deque<Schema>& schemas, std::string_view text, bool is_strict) {
  if (text.size() > kMaxSchemaBytes) {
    fail("The schema has {}; the limit is {}.", format_size(text.size()), format_size(kMaxSchemaBytes));
  }
  return schemas.emplace_back(text, is_strict ? Unenforced::kRefuse : Unenforced::kIgnore);
}

using Tools = std::set<const CallableTool*>;

class ReplyBuilder {
 public:
  /// The arguments of `free_tools` are not held to their schemas. Those that fail without being strict are added.
  ReplyBuilder(Grammar& grammar, const ReplyRules& rules, Tools& free_tools)
      : grammar_(grammar),
        rules_(rules),
        free_tools_(free_tools),
        reply_(syntax_of(rules.format.calls)),
        syntax_(reply_.calls[0]),
        messages_(reply_.messages_or_null()),
        types_(rules.tools),
        arguments_(grammar, marks_in_arguments(syntax_), JsonRules::Order::kAny, syntax_.layout == CallLayout::kMarked),
        gap_(grammar.repeat(grammar.literal("\n"), {0, 2})),
        line_end_(grammar.repeat(grammar.literal("\n"), {syntax_.value_open.empty() ? 1U : 0U, 1})) {}

  Rule build() {
    if (rules_.requires_call && rules_.tools.empty()) fail("A tool call is required, but there are no tools.");
    const Rule reply = with_reasoning(answer());
    const std::vector<bool> can_match = grammar_.prune();
    for (const auto& [rule, tool] : demands_) {
      if (can_match[rule]) continue;
      if (tool == nullptr) fail("No value that can be generated fits the schema.");
      if (tool->is_strict) fail("No value that can be generated fits the schema of the tool {}.", quote(tool->name));
      free_tools_.insert(tool);
    }
    return reply;
  }

 private:
  Rule literal(std::string_view text) { return grammar_.literal(text); }
  Rule text_without(const std::vector<std::string>& words) { return grammar_.text(grammar_.range(0, 255), {}, words); }

  Rule with_reasoning(Rule answer) {
    if (messages_ != nullptr) return as_messages(answer);
    if (rules_.opening == Opening::kAnswer) return answer;
    const std::string close(reply_.think_close);
    const Rule rest = grammar_.sequence({text_without({close}), literal(close), gap_, answer});
    if (rules_.opening == Opening::kReasoning) return rest;
    return rules_.format.thinks ? grammar_.choice({grammar_.sequence({literal(reply_.think_open), rest}), answer})
                                : answer;
  }

  /// Where the model starts the first message itself, it also closes the last.
  Rule as_messages(Rule answer) {
    const auto own = [&](std::string_view mark) {
      return messages_->speaker.empty() ? grammar_.optional(literal(mark)) : Grammar::kEmpty;
    };
    const Rule rest = grammar_.sequence({answer, own(messages_->close)});
    if (rules_.opening == Opening::kAnswer) return rest;
    const Rule thought = grammar_.sequence({literal(messages_->thought_header),
                                            text_without({std::string(messages_->close)}), literal(messages_->next())});
    return grammar_.sequence({own(messages_->start), grammar_.optional(thought), rest});
  }

  Rule answer() {
    const Rule first_calls = calls();
    const Rule later_calls =
        messages_ != nullptr ? grammar_.sequence({literal(messages_->next()), first_calls}) : first_calls;
    const Rule block = rules_.opening == Opening::kAnswer ? later_calls : first_calls;
    if (rules_.requires_call) return block;

    std::vector<std::string> marks;
    if (!rules_.tools.empty()) marks = call_openers(rules_.format.calls);
    if (messages_ != nullptr) marks.emplace_back(messages_->close);
    const bool has_header = messages_ != nullptr && rules_.opening != Opening::kAnswer;
    const Rule start = has_header ? literal(messages_->answer_header) : Grammar::kEmpty;
    if (rules_.schema) return grammar_.choice({grammar_.sequence({start, content(*rules_.schema, marks)}), block});
    if (syntax_.layout == CallLayout::kBare && !marks.empty()) return grammar_.choice({text_but_json(marks), block});
    return grammar_.choice({grammar_.sequence({start, text_without(marks), grammar_.optional(later_calls)}), block});
  }

  /// Text that does not start like a bare call. Its first byte is apart, so the rest must not even complete a mark.
  Rule text_but_json(std::vector<std::string> marks) {
    ByteSet first;
    for (size_t byte = '!'; byte < first.size(); ++byte) first[byte] = byte != '{';
    for (std::string& mark : marks) mark.erase(0, 1);
    return grammar_.optional(grammar_.sequence({grammar_.bytes(first), text_without(marks)}));
  }

  Rule content(const std::string& text, const std::vector<std::string>& marks) {
    JsonRules json(grammar_, marks, JsonRules::Order::kRequiredAsListed);
    Schema& schema = add_schema(schemas_, text, rules_.is_schema_strict);
    const Rule rule = grammar_.choice({});
    for (const Shape& shape : schema.shapes(schema.root())) grammar_.extend(rule, json.value(schema, shape));
    demands_.emplace_back(rule, nullptr);
    return rule;
  }

  Rule calls() {
    const Rule call = grammar_.choice({});
    for (const CallableTool& tool : rules_.tools) grammar_.extend(call, call_of(tool));
    const auto series = [&](Rule item, Rule separator) {
      if (!rules_.allows_parallel_calls) return item;
      return grammar_.sequence({item, grammar_.repeat(grammar_.sequence({separator, item}))});
    };
    if (syntax_.layout == CallLayout::kAddressed) return call;
    if (messages_ != nullptr) return series(call, literal(messages_->next()));
    if (syntax_.layout == CallLayout::kBare)
      return grammar_.sequence({grammar_.optional(literal(syntax_.block_open)), call});
    if (syntax_.layout == CallLayout::kAfterName || syntax_.layout == CallLayout::kMarked)
      return series(call, Grammar::kEmpty);
    if (syntax_.layout == CallLayout::kJsonArray) {
      return grammar_.sequence(
          {literal(syntax_.block_open), literal("["), series(call, arguments_.comma()), literal("]")});
    }
    if (!syntax_.value_open.empty()) return grammar_.sequence({gap_, series(call, line_end_)});
    if (syntax_.marks_strings) return grammar_.sequence({gap_, block_of(series(call, line_end_))});
    return series(block_of(call), line_end_);
  }

  Rule block_of(Rule inside) {
    return grammar_.sequence(
        {literal(fmt::format("{}\n", syntax_.block_open)), inside, literal(fmt::format("\n{}", syntax_.block_close))});
  }

  Rule call_of(const CallableTool& tool) {
    const bool is_enforced = tool.is_strict || (rules_.requires_call && !free_tools_.contains(&tool));
    const Rule arguments = is_enforced ? enforced_arguments(tool) : free_arguments();
    if (syntax_.is_json()) return json_call(tool.name, arguments);
    if (syntax_.call_open.empty()) {
      return grammar_.sequence(
          {literal(syntax_.block_open), literal(tool.name), line_end_, arguments, literal(syntax_.block_close)});
    }
    const Rule call =
        grammar_.sequence({literal(fmt::format("{}{}{}\n", syntax_.call_open, tool.name, syntax_.name_close)),
                           arguments, grammar_.optional(literal("\n")), literal(syntax_.call_close)});
    if (messages_ == nullptr) return call;
    return grammar_.sequence({literal(fmt::format(" to={}{}", tool.name, messages_->header_ends[0])), block_of(call)});
  }

  Rule json_call(const std::string& name, Rule arguments) {
    if (syntax_.layout == CallLayout::kAfterName)
      return grammar_.sequence({literal(fmt::format("{}{}{}", syntax_.block_open, name, kArgumentsMark)), arguments});
    if (syntax_.layout == CallLayout::kMarked) {
      return grammar_.sequence({literal(fmt::format("{}{}{}", syntax_.block_open, kCallMark, name)), arguments,
                                literal(syntax_.block_close)});
    }
    if (syntax_.layout == CallLayout::kAddressed) {
      // As the model usually writes it, or as its template does.
      const Rule header = grammar_.choice(
          {literal(fmt::format("<|channel|>commentary {}{} <|constrain|>json<|message|>", kToolAddress, name)),
           literal(fmt::format(" {}{}<|channel|>commentary json<|message|>", kToolAddress, name))});
      return grammar_.sequence({header, arguments});
    }
    const Rule space = arguments_.space();
    const char* key = messages_ != nullptr ? "args" : syntax_.layout == CallLayout::kBare ? "parameters" : "arguments";
    const Rule object = grammar_.sequence({literal("{"), space, literal("\"name\""), arguments_.colon(),
                                           literal(quote(name)), arguments_.comma(), literal(quote(key)),
                                           arguments_.colon(), arguments, space, literal("}")});
    return messages_ != nullptr ? grammar_.sequence({literal(name), literal(syntax_.block_open), object}) : object;
  }

  Rule free_arguments() {
    if (syntax_.is_json()) return arguments_.any_object();
    if (!free_parameters_) {
      const Rule key = grammar_.repeat(grammar_.bytes(key_bytes()), {1, 64});
      const Rule json = syntax_.marks_strings ? arguments_.any_value() : Grammar::kImpossible;
      free_parameters_ = grammar_.repeat(parameter(key, arguments_.any_raw_string(), json));
    }
    return *free_parameters_;
  }

  static ByteSet key_bytes() {
    ByteSet bytes;
    for (size_t byte = '!'; byte <= '~'; ++byte) bytes[byte] = byte != '"' && byte != '<' && byte != '>';
    return bytes;
  }

  Rule enforced_arguments(const CallableTool& tool) {
    try {
      const std::string_view text = tool.parameters.empty() ? kNoParameters : tool.parameters;
      Schema& schema = add_schema(schemas_, text, tool.is_strict);
      const Rule rule = grammar_.choice({});
      const std::vector<Shape> shapes = schema.shapes(schema.root());
      for (const Shape& shape : shapes) {
        if ((shape.types & kObject) == 0) continue;
        grammar_.extend(rule, syntax_.is_json() ? arguments_.value(schema, shape, kObject)
                                                : elements(tool, schema, shape, shapes.size() > 1));
      }
      demands_.emplace_back(rule, &tool);
      return rule;
    } catch (const Error& error) {
      if (tool.is_strict) fail("Tool {}: {}", quote(tool.name), error.what());
      free_tools_.insert(&tool);
      if (grammar_.size() == Grammar::kMaxRules) throw;
      arguments_.forget_unfinished();
      return Grammar::kImpossible;
    }
  }

  Rule elements(const CallableTool& tool, Schema& schema, const Shape& object, bool has_alternatives) {
    if (object.literals) fail(R"(The keywords "enum" and "const" cannot be enforced for the arguments as a whole.)");
    if (object.is_map && object.key_rules.empty() && object.properties.empty()) return free_arguments();
    Grammar::Set set;
    for (const Property& property : object.properties) {
      if (property.name.find_first_of("\"<>\n") != std::string::npos || property.name.size() > 200) {
        fail("This model's calls cannot have a parameter named {}.", quote(property.name));
      }
      const Types types = types_.find(tool.name, property.name);
      set.members.push_back({element(literal(property.name), schema, property.value, types), property.is_required});
    }
    for (const auto& [keys, value] : arguments_.free_keys(schema, object, Spelling::kRaw)) {
      // The parser takes a value's types from all alternatives, any of which may match such a key.
      Types types = has_alternatives ? kAnyType : 0;
      for (const Shape& shape : schema.shapes(value)) types |= shape.types;
      set.members.push_back({.rule = element(keys, schema, value, types), .repeats = true});
    }
    const Rule members = grammar_.set(std::move(set));
    return std::ranges::any_of(object.properties, &Property::is_required) ? members : grammar_.optional(members);
  }

  /// `types` are those with which the parser will read the value.
  Rule element(Rule key, Schema& schema, const Subschemas& value, Types types) {
    const Rule raw = grammar_.choice({});
    const Rule json = grammar_.choice({});
    for (const Shape& shape : schema.shapes(value)) {
      grammar_.extend(raw, arguments_.raw_string(schema, shape, syntax_.marks_strings ? kString : types));
      grammar_.extend(json, arguments_.value(schema, shape, kAnyType & ~kString));
    }
    return parameter(key, raw, json);
  }

  Rule parameter(Rule key, Rule raw, Rule json) {
    const auto marked = [&](std::string_view mark, Rule value) {
      const std::string start =
          fmt::format("{}{}{}", syntax_.marks_strings ? mark : "", syntax_.name_close, syntax_.frame);
      if (syntax_.value_open.empty()) return grammar_.sequence({literal(start), value});
      return grammar_.sequence({literal(start), line_end_, literal(syntax_.value_open), value});
    };
    return grammar_.sequence({literal(syntax_.parameter_open), key,
                              grammar_.choice({marked(kStringMark, raw), marked(kJsonMark, json)}),
                              literal(fmt::format("{}{}", syntax_.frame, syntax_.parameter_close)), line_end_});
  }

  Grammar& grammar_;
  const ReplyRules& rules_;
  Tools& free_tools_;
  const ReplySyntax& reply_;
  const CallSyntax& syntax_;
  const MessageSyntax* messages_;  ///< Null unless the reply is a series of them.
  ParameterTypes types_;
  std::deque<Schema> schemas_;
  JsonRules arguments_;
  Rule gap_;
  Rule line_end_;  ///< Between the elements of a call. Only some templates of the format with `value_open` have it.
  std::optional<Rule> free_parameters_;
  std::vector<std::pair<Rule, const CallableTool*>>
      demands_;  ///< Rules that must be able to match; the content's has no tool.
};

}  // namespace

Rule build_reply(Grammar& grammar, const ReplyRules& rules) {
  Tools free_tools;
  // A tool that fails leaves half of its rules behind, or has filled the grammar. So the next attempt starts afresh.
  for (int attempt = 1;; ++attempt) {
    const size_t known = free_tools.size();
    grammar = Grammar();
    try {
      const Rule reply = ReplyBuilder(grammar, rules, free_tools).build();
      if (free_tools.size() == known) return reply;
    } catch (const Error&) {
      if (free_tools.size() == known) throw;
    }
    if (attempt < kAttemptsWithSchemas) continue;
    for (const CallableTool& tool : rules.tools) free_tools.insert(&tool);
  }
}

}  // namespace moraine::text
