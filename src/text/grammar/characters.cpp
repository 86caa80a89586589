#include "text/grammar/characters.h"

#include <algorithm>

#include "text/utf8.h"

namespace moraine::text {
namespace {

/// Splits a range beyond ASCII until each byte of its encodings runs over a range of its own.
void add_encodings(Grammar& grammar, char32_t first, char32_t last, std::vector<Rule>& options) {
  const auto split_after = [&](char32_t middle) {
    add_encodings(grammar, first, middle, options);
    add_encodings(grammar, middle + 1, last, options);
  };
  for (const char32_t longest : {0x7FF, 0xFFFF}) {
    if (first <= longest && longest < last) return split_after(longest);
  }
  for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
    if ((first & ~tail) == (last & ~tail)) break;
    if ((first & tail) != 0) return split_after(first | tail);
    if ((last & tail) != tail) return split_after((last & ~tail) - 1);
  }
  const std::string low = to_utf8(first);
  const std::string high = to_utf8(last);
  std::vector<Rule> bytes(low.size());
  for (size_t i = 0; i < low.size(); ++i) bytes[i] = grammar.range(low[i], high[i]);
  options.push_back(grammar.sequence(bytes));
}

}  // namespace

Characters subtract(Characters set, const Characters& removed) {
  for (const auto& [low, high] : removed) {
    Characters kept;
    for (const auto& [first, last] : set) {
      if (first < low) kept.emplace_back(first, std::min<char32_t>(last, low - 1));
      if (last > high) kept.emplace_back(std::max<char32_t>(first, high + 1), last);
    }
    set = std::move(kept);
  }
  return set;
}

Characters spellable(const Characters& set, Spelling spelling) {
  const Characters whole = subtract(set, {{0xD800, 0xDFFF}});
  return spelling == Spelling::kRaw ? whole : subtract(whole, {{0, '\b' - 1}, {'\v', '\v'}, {'\r' + 1, ' ' - 1}});
}

Rule character_rule(Grammar& grammar, const Characters& set, Spelling spelling) {
  ByteSet ascii;
  std::vector<Rule> options;
  for (const auto& [first, last] : spellable(set, spelling)) {
    for (char32_t code = first; code <= last && code < 0x80; ++code) ascii.set(code);
    if (last >= 0x80) add_encodings(grammar, std::max<char32_t>(first, 0x80), last, options);
  }
  if (spelling == Spelling::kQuoted) {
    constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
    constexpr std::string_view kLetters = "\"\\bfnrt";
    std::string letters;
    for (size_t i = 0; i < kEscaped.size(); ++i) {
      if (ascii[kEscaped[i]]) letters += kLetters[i];
      ascii.reset(kEscaped[i]);
    }
    if (!letters.empty()) options.push_back(grammar.sequence({grammar.literal("\\"), grammar.one_of(letters)}));
  }
  options.push_back(grammar.bytes(ascii));
  return options.size() == 1 ? options[0] : grammar.choice(options);
}

}  // namespace moraine::text
