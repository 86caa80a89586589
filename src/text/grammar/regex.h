#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/characters.h"

namespace moraine::text {

/// A regular expression that matches whole strings.
struct Regex {
  enum class Kind { kCharacter, kSequence, kChoice, kRepeat };

  Kind kind = Kind::kSequence;
  std::vector<Regex> parts;
  Characters characters;
  Count count;
};

/// The strings in which a schema's `pattern` finds a match. Fails for what a grammar cannot express, such as
/// look-arounds and back-references.
Regex parse_regex(std::string_view pattern);

/// Just these strings.
Regex regex_of_words(std::span<const std::string> words);

/// Whether the pattern has `\d`, `\w`, `\s` or an opposite. Dialects agree on those only for ASCII.
bool has_shorthand(std::string_view pattern);

/// The matches that have none of the `banned` characters.
Rule regex_rule(Grammar& grammar, const Regex& regex, Spelling spelling, const Characters& banned);

}  // namespace moraine::text
