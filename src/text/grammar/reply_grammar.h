#pragma once

#include "text/grammar/grammar.h"
#include "text/reply/rules.h"

namespace moraine::text {

/// Makes `grammar` that of a whole reply, pruned, and returns its first rule. A `ReplyParser` reads whatever matches as
/// reasoning, and content and calls that keep to `rules`.
Rule build_reply(Grammar& grammar, const ReplyRules& rules);

}  // namespace moraine::text
