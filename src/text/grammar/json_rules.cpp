#include "text/grammar/json_rules.h"

#include <algorithm>

#include "text/grammar/keywords.h"
#include "text/grammar/regex.h"
#include "text/reply/json_text.h"
#include "text/reply/marked_strings.h"
#include "text/reply/raw_value.h"

namespace moraine::text {
namespace {

constexpr uint32_t kMaxIndentation = 40;
constexpr uint32_t kMaxTagKeyBytes = 64;
constexpr int kMaxFreeNesting = 20;  ///< Of a value about which the schema says nothing.

Count less(Count count, size_t taken) {
  const auto subtract = [&](uint32_t number) {
    return static_cast<uint32_t>(number - std::min<size_t>(number, taken));
  };
  return {subtract(count.min), count.max == Count::kUnlimited ? count.max : subtract(count.max)};
}

/// `\/`, and `\u` with four digits. Surrogates come in pairs, which are one character.
Rule long_escape(Grammar& grammar) {
  const Rule hex = grammar.one_of("0123456789abcdefABCDEF");
  const Rule start = grammar.literal("\\u");
  const Rule d = grammar.one_of("dD");
  return grammar.choice({grammar.literal("\\/"),
                         grammar.sequence({start, grammar.one_of("0123456789abcefABCEF"), hex, hex, hex}),
                         grammar.sequence({start, d, grammar.range('0', '7'), hex, hex}),
                         grammar.sequence({start, d, grammar.one_of("89abAB"), hex, hex, start, d,
                                           grammar.one_of("cdefCDEF"), hex, hex})});
}

}  // namespace

JsonRules::JsonRules(Grammar& grammar, std::vector<std::string> avoided, Order order, bool marks_strings)
    : grammar_(grammar),
      avoided_(std::move(avoided)),
      order_(order),
      spelling_(marks_strings ? Spelling::kRaw : Spelling::kQuoted),
      numbers_(grammar) {
  const Rule blank = grammar.literal(" ");
  const Rule indentation = grammar.repeat(grammar.one_of(" \t"), {0, kMaxIndentation});
  space_ = grammar.choice({Grammar::kEmpty, blank, grammar.sequence({grammar.literal("\n"), indentation})});
  colon_ = grammar.sequence({grammar.literal(":"), grammar.optional(blank)});
  comma_ = grammar.sequence({grammar.literal(","), space_});
  quote_ = grammar.literal(marks_strings ? kQuoteMark : "\"");
  raw_character_ = character_rule(grammar, {{0, kLastCharacter}}, Spelling::kRaw);
  quoted_character_ =
      marks_strings
          ? raw_character_
          : grammar.choice({character_rule(grammar, {{0, kLastCharacter}}, Spelling::kQuoted), long_escape(grammar)});
  any_text_ = grammar.text(quoted_character_, {}, avoided_);
  any_string_ = grammar.sequence({quote_, any_text_, quote_});

  const Rule scalar = grammar.choice({scalar_rule({}, kAnyType), any_string_});
  const Rule letter = grammar.choice(
      {grammar.range('a', 'z'), grammar.range('A', 'Z'), grammar.range('0', '9'), grammar.one_of("_-.$")});
  const Rule any_key =
      marks_strings ? grammar.choice({any_string_, grammar.repeat(letter, {1, kMaxTagKeyBytes})}) : any_string_;
  any_value_ = scalar;
  for (int level = 0; level < kMaxFreeNesting; ++level) {
    any_object_ = enclose("{}", list(grammar.sequence({any_key, colon_, any_value_})), true);
    any_value_ = grammar.choice({scalar, any_object_, enclose("[]", list(any_value_), true)});
  }
}

Rule JsonRules::value(Schema& schema, const Shape& shape, Types types) {
  const Rule rule = shape_rule(schema, shape, types);
  while (!undefined_.empty()) {
    const Subschemas subschemas = std::move(undefined_.back());
    undefined_.pop_back();
    const Rule choice = references_.at(subschemas);
    for (const Shape& each : schema.shapes(subschemas)) grammar_.extend(choice, shape_rule(schema, each, kAnyType));
  }
  return rule;
}

Rule JsonRules::raw_string(Schema& schema, const Shape& shape, Types types) {
  if ((shape.types & kString) == 0) return Grammar::kImpossible;
  if (shape.literals) {
    std::vector<Rule> options;
    for (const Literal& literal : *shape.literals) {
      if (literal.type != kString) continue;
      const std::string text = unquote(literal.json);
      if (!is_avoided(text) && read_raw_value(text, types) == literal.json) options.push_back(grammar_.literal(text));
    }
    return grammar_.choice(options);
  }
  // Whatever reads as null or a boolean fits the schema as that too, but a number, array or object need not.
  Characters misleading;
  if ((types & kNumber) != 0) misleading = {{'-', '-'}, {'0', '9'}};
  if ((types & kArray) != 0) misleading.emplace_back('[', '[');
  if ((types & kObject) != 0) misleading.emplace_back('{', '{');
  if (const std::optional<Rule> rule = pattern_rule(schema, shape, Spelling::kRaw, misleading)) return *rule;
  if (misleading.empty() || shape.length.max == 0) return grammar_.text(raw_character_, shape.length, avoided_);
  misleading.emplace_back('<', '<');
  const Rule first = character_rule(grammar_, subtract({{'!', kLastCharacter}}, misleading), Spelling::kRaw);
  const Rule filled = grammar_.sequence({first, grammar_.text(raw_character_, less(shape.length, 1), avoided_)});
  return shape.length.min == 0 ? grammar_.optional(filled) : filled;
}

std::vector<JsonRules::FreeKeys> JsonRules::free_keys(const Schema& schema, const Shape& object, Spelling spelling) {
  if (!object.has_free_keys()) return {};
  std::vector<const Nfa*> automata;
  bool is_ascii = spelling == Spelling::kRaw;
  for (const KeyRule& rule : object.key_rules) {
    for (const KeyRule::Pattern& pattern : rule.patterns) {
      automata.push_back(pattern.keys);
      is_ascii = is_ascii || pattern.has_shorthand;
    }
  }
  if (automata.empty() && object.properties.empty() && spelling == Spelling::kQuoted) {
    return {{any_text_, schemas_of_member(object, Verdicts())}};
  }
  // Dialects disagree on which patterns a key with a line break fits.
  Characters alphabet = subtract({{' ', is_ascii ? U'~' : kLastCharacter}}, {{0x85, 0x85}, {0x2028, 0x2029}});
  if (!avoided_.empty()) alphabet = subtract(alphabet, {{'<', '<'}});
  if (spelling == Spelling::kRaw) alphabet = subtract(alphabet, {{' ', ' '}, {'"', '"'}, {'>', '>'}});
  const Count length = spelling == Spelling::kRaw ? Count{1, kMaxTagKeyBytes} : Count();

  std::vector<std::string> names(object.properties.size());
  std::ranges::transform(object.properties, names.begin(), &Property::name);
  std::vector<FreeKeys> found;
  enforce(schema.unenforced(), [&] {
    const Nfa listed(regex_of_words(names));
    automata.push_back(&listed);
    for (const auto& [matches, keys] : classify(automata, alphabet)) {
      if (matches.back() || (!object.is_map && std::ranges::count(matches, true) == 0)) continue;
      found.push_back({nfa_rule(grammar_, keys, length, spelling, {}), schemas_of_member(object, matches)});
    }
  });
  return found;
}

/// Its definition is put off, so that schemas may refer to themselves.
Rule JsonRules::reference(const Subschemas& subschemas) {
  if (subschemas.empty()) return any_value_;
  const auto [entry, is_new] = references_.try_emplace(subschemas);
  if (is_new) {
    entry->second = grammar_.choice({});
    undefined_.push_back(subschemas);
  }
  return entry->second;
}

Rule JsonRules::shape_rule(Schema& schema, const Shape& shape, Types types) {
  types &= shape.types;
  std::vector<Rule> options;
  if (shape.literals) {
    for (const Literal& literal : *shape.literals) {
      if ((types & literal.type) == 0 || is_avoided(literal.json)) continue;
      options.push_back(
          grammar_.literal(spelling_ == Spelling::kRaw ? with_marked_strings(literal.json) : literal.json));
    }
    return grammar_.choice(options);
  }
  options.push_back(scalar_rule(shape.interval, types));
  if ((types & kString) != 0) options.push_back(string_rule(schema, shape));
  if ((types & kArray) != 0) options.push_back(array_rule(shape));
  if ((types & kObject) != 0) options.push_back(object_rule(schema, shape));
  return grammar_.choice(options);
}

Rule JsonRules::scalar_rule(const Interval& interval, Types types) {
  std::vector<Rule> options;
  for (const auto& [type, word] : {std::pair(kNull, "null"), {kTrue, "true"}, {kFalse, "false"}}) {
    if ((types & type) != 0) options.push_back(grammar_.literal(word));
  }
  if ((types & kNumber) == kNumber) options.push_back(numbers_.number(interval));
  if ((types & kNumber) == kInteger) options.push_back(numbers_.integer(interval));
  return options.empty() ? Grammar::kImpossible : grammar_.choice(options);
}

Rule JsonRules::string_rule(Schema& schema, const Shape& shape) {
  const std::optional<Rule> pattern = pattern_rule(schema, shape, spelling_, {});
  if (!pattern && shape.length == Count()) return any_string_;
  const Rule inside = pattern ? *pattern : grammar_.text(quoted_character_, shape.length, avoided_);
  return grammar_.sequence({quote_, inside, quote_});
}

std::optional<Rule> JsonRules::pattern_rule(Schema& schema, const Shape& shape, Spelling spelling,
                                            const Characters& misleading) {
  const Characters banned = avoided_.empty() ? Characters() : Characters{{'<', '<'}};
  if (shape.format && shape.length == Count())
    return regex_rule(grammar_, parse_regex(*shape.format), spelling, banned);
  if (shape.patterns.empty()) return std::nullopt;
  std::optional<Rule> rule;
  enforce(schema.unenforced(), [&] {
    if (!misleading.empty()) refuse_keyword("pattern", " for a parameter that may also be a number, array or object");
    if (shape.patterns.size() == 1) {
      const std::string& pattern = shape.patterns[0];
      rule = shape.length == Count() ? regex_rule(grammar_, parse_regex(pattern), spelling, banned)
                                     : nfa_rule(grammar_, schema.nfas().of(pattern), shape.length, spelling, banned);
      return;
    }
    std::vector<const Nfa*> automata;
    automata.reserve(shape.patterns.size());
    for (const std::string& pattern : shape.patterns) automata.push_back(&schema.nfas().of(pattern));
    const std::map<Verdicts, Nfa> classes = classify(automata, {{0, kLastCharacter}});
    const auto all = classes.find(Verdicts(automata.size(), true));
    rule =
        all == classes.end() ? Grammar::kImpossible : nfa_rule(grammar_, all->second, shape.length, spelling, banned);
  });
  return rule;
}

Rule JsonRules::array_rule(const Shape& shape) {
  const Count count = shape.item_count;
  if (count.min > count.max) return Grammar::kImpossible;
  if (count.max == 0) return enclose("[]", Grammar::kImpossible, true);
  const auto item = [&](size_t i) {
    return reference(i < shape.first_items.size() ? shape.first_items[i] : shape.other_items);
  };
  const size_t listed = std::clamp<size_t>(shape.first_items.size(), 1, count.max);
  Rule rest = grammar_.repeat(grammar_.sequence({comma_, item(shape.first_items.size())}), less(count, listed));
  for (size_t i = listed - 1; i > 0; --i) {
    rest = grammar_.sequence({comma_, item(i), rest});
    if (i >= count.min) rest = grammar_.optional(rest);
  }
  return enclose("[]", grammar_.sequence({item(0), rest}), count.min == 0);
}

Rule JsonRules::object_rule(const Schema& schema, const Shape& shape) {
  Grammar::Set set{.separator = comma_, .orders_required = order_ == Order::kRequiredAsListed};
  for (const Property& property : shape.properties) {
    set.members.push_back(
        {grammar_.sequence({key_rule(property.name), colon_, reference(property.value)}), property.is_required});
  }
  for (const auto& [keys, value] : free_keys(schema, shape, spelling_)) {
    set.members.push_back(
        {.rule = grammar_.sequence({quote_, keys, quote_, colon_, reference(value)}), .repeats = true});
  }
  return enclose("{}", grammar_.set(std::move(set)), std::ranges::none_of(shape.properties, &Property::is_required));
}

Rule JsonRules::key_rule(const std::string& name) {
  if (spelling_ == Spelling::kQuoted) return grammar_.literal(quote(name));
  return grammar_.literal(is_bare_key(name) ? name : with_marked_strings(quote(name)));
}

Rule JsonRules::list(Rule item) {
  return grammar_.sequence({item, grammar_.repeat(grammar_.sequence({comma_, item}))});
}

Rule JsonRules::enclose(std::string_view brackets, Rule inside, bool may_be_empty) {
  const Rule filled = grammar_.sequence({space_, inside, space_});
  return grammar_.sequence({grammar_.literal(brackets.substr(0, 1)), may_be_empty ? grammar_.optional(filled) : filled,
                            grammar_.literal(brackets.substr(1))});
}

bool JsonRules::is_avoided(std::string_view text) const {
  return std::ranges::any_of(avoided_, [&](const std::string& word) { return text.find(word) != text.npos; });
}

}  // namespace moraine::text
