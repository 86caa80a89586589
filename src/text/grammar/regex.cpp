#include "text/grammar/regex.h"

#include <charconv>
#include <optional>

#include "base/error.h"
#include "text/grammar/keywords.h"
#include "text/utf8.h"

namespace moraine::text {
namespace {

constexpr size_t kMaxPatternBytes = 4096;
constexpr int kMaxNesting = 32;
constexpr std::string_view kShorthands = "dwsDWS";

Characters everything() { return {{0, kLastCharacter}}; }

/// Dialects disagree on what `\d`, `\w` and `\s` hold beyond these, so their opposites keep within them.
Characters undisputed() { return {{'\t', '\r'}, {' ', '~'}}; }

using Kind = Regex::Kind;

Regex one_of(Characters set) { return {.kind = Kind::kCharacter, .characters = std::move(set)}; }
Regex repeated(Regex unit, Count count = {}) {
  return {.kind = Kind::kRepeat, .parts = {std::move(unit)}, .count = count};
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern) : rest_(pattern) {}

  Regex parse() {
    if (rest_.size() > kMaxPatternBytes) refuse(fmt::format("more than {} bytes", kMaxPatternBytes));
    const Regex anything = repeated(one_of(everything()));
    Regex options{Kind::kChoice};
    do {
      const Regex before = take("^") ? Regex() : anything;
      const Regex match = sequence(0);
      options.parts.push_back({Kind::kSequence, {before, match, take("$") ? Regex() : anything}});
    } while (take("|"));
    if (!rest_.empty()) refuse("an anchor or a bracket in that place");
    return options;
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) { refuse_keyword("pattern", fmt::format(" with {}", what)); }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool is_at(std::string_view bytes) const { return !rest_.empty() && bytes.find(rest_[0]) != bytes.npos; }

  char32_t take_character() {
    if (rest_.empty()) refuse("an unfinished class or escape");
    const Character character = first_character(rest_);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  std::optional<uint32_t> take_number(int base, size_t max_digits) {
    const std::string_view digits = rest_.substr(0, max_digits);
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
    if (error != std::errc() || (base == 16 && end != digits.begin() + max_digits)) return std::nullopt;
    rest_.remove_prefix(end - digits.begin());
    return number;
  }

  Regex sequence(int depth) {
    Regex all;
    while (!rest_.empty() && !is_at("|)$")) {
      Regex unit = atom(depth);
      const std::optional<Count> count = quantifier();
      if (count) take("?");  // Laziness changes where a match ends, but not whether there is one.
      all.parts.push_back(count ? repeated(std::move(unit), *count) : std::move(unit));
    }
    return all;
  }

  std::optional<Count> quantifier() {
    if (take("*")) return Count{};
    if (take("+")) return Count{.min = 1};
    if (take("?")) return Count{0, 1};
    if (!take("{")) return std::nullopt;
    const std::optional<uint32_t> min = take_number(10, 6);
    const std::optional<uint32_t> max = take(",") ? take_number(10, 6) : min;
    if (!min || !take("}")) refuse("a malformed count");
    return Count{*min, max.value_or(Count::kUnlimited)};
  }

  Regex atom(int depth) {
    if (take("(")) return group(depth + 1);
    if (take("[")) return one_of(bracket());
    if (take(".")) return one_of(subtract(everything(), {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}));
    if (is_at("^*+?{")) refuse("an anchor or a count in that place");
    return one_of(single());
  }

  Regex group(int depth) {
    if (depth > kMaxNesting) refuse(fmt::format("more than {} levels", kMaxNesting));
    if (!take("?:") && take("?")) refuse("a look-around, a flag or a named group");
    Regex options{Kind::kChoice, {sequence(depth)}};
    while (take("|")) options.parts.push_back(sequence(depth));
    if (!take(")")) refuse("an unclosed group, or an anchor in one");
    return options;
  }

  Characters bracket() {
    const bool is_negated = take("^");
    if (is_at("]")) refuse("an empty class");
    has_shorthand_ = false;
    Characters set;
    while (!take("]")) {
      Characters part = single();
      if (!rest_.starts_with("-]") && take("-")) {
        const Characters last = single();
        if (!is_one(part) || !is_one(last) || last[0] < part[0]) refuse("a malformed range");
        part[0].second = last[0].second;
      }
      set.insert(set.end(), part.begin(), part.end());
    }
    return is_negated ? subtract(has_shorthand_ ? undisputed() : everything(), set) : set;
  }

  static bool is_one(const Characters& set) { return set.size() == 1 && set[0].first == set[0].second; }

  /// A character, or a shorthand such as `\d`.
  Characters single() {
    const bool is_escape = take("\\");
    if (is_escape && is_at(kShorthands)) return shorthand(take_character());
    const char32_t code = is_escape ? escaped() : take_character();
    return {{code, code}};
  }

  Characters shorthand(char32_t letter) {
    has_shorthand_ = true;
    if (letter == 'd') return {{'0', '9'}};
    if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (letter == 's') return {{'\t', '\r'}, {' ', ' '}};
    return subtract(undisputed(), shorthand(letter - 'A' + 'a'));
  }

  char32_t escaped() {
    const char32_t code = take_character();
    if (const size_t at = std::u32string_view(U"tnvfr").find(code); at != std::u32string_view::npos) return '\t' + at;
    if (code == 'x' || code == 'u') {
      if (const std::optional<uint32_t> number = take_number(16, code == 'x' ? 2 : 4)) return *number;
    }
    const bool is_letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z';
    if (is_letter || (code >= '0' && code <= '9')) refuse("the escape \\" + to_utf8(code));
    return code;
  }

  std::string_view rest_;
  bool has_shorthand_ = false;
};

}  // namespace

Regex parse_regex(std::string_view pattern) { return RegexParser(pattern).parse(); }

Regex regex_of_words(std::span<const std::string> words) {
  Regex options{Kind::kChoice};
  for (std::string_view word : words) {
    Regex& letters = options.parts.emplace_back();
    while (!word.empty()) {
      const Character character = first_character(word);
      letters.parts.push_back(one_of({{character.code, character.code}}));
      word.remove_prefix(character.size);
    }
  }
  return options;
}

bool has_shorthand(std::string_view pattern) {
  for (size_t at = pattern.find('\\'); at < pattern.size() - 1 && at != pattern.npos; at = pattern.find('\\', at + 2)) {
    if (kShorthands.find(pattern[at + 1]) != kShorthands.npos) return true;
  }
  return false;
}

Rule regex_rule(Grammar& grammar, const Regex& regex, Spelling spelling, const Characters& banned) {
  if (regex.kind == Kind::kCharacter) return character_rule(grammar, subtract(regex.characters, banned), spelling);
  std::vector<Rule> parts;
  parts.reserve(regex.parts.size());
  for (const Regex& part : regex.parts) parts.push_back(regex_rule(grammar, part, spelling, banned));
  if (regex.kind == Kind::kRepeat) return grammar.repeat(parts[0], regex.count);
  return regex.kind == Kind::kChoice ? grammar.choice(parts) : grammar.sequence(parts);
}

}  // namespace moraine::text
