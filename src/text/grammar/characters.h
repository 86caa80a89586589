#pragma once

#include <utility>
#include <vector>

#include "text/grammar/grammar.h"

namespace moraine::text {

/// Ranges of code points, with both ends included.
using Characters = std::vector<std::pair<char32_t, char32_t>>;

inline constexpr char32_t kLastCharacter = 0x10FFFF;

/// How a string is written: within JSON's quotes and with its escapes, or as it is.
enum class Spelling { kQuoted, kRaw };

Characters subtract(Characters set, const Characters& removed);

/// Those of the set that `character_rule` can write.
Characters spellable(const Characters& set, Spelling spelling);

/// Matches one character of the set in UTF-8. Of JSON's escapes it knows only the short ones.
Rule character_rule(Grammar& grammar, const Characters& set, Spelling spelling);

}  // namespace moraine::text
