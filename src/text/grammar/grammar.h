#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/shape.h"

namespace moraine::text {

/// An index into a grammar.
using Rule = uint32_t;
using ByteSet = std::bitset<256>;

/// A context-free grammar over bytes, built from the leaves up. Adding a rule fails beyond `kMaxRules`.
class Grammar {
 public:
  enum class Kind { kBytes, kLiteral, kSequence, kChoice, kRepeat, kWatch, kSet, kState };

  /// What follows a state of a finite automaton whose strings must have some length.
  struct Outlook {
    uint32_t distance = 0;         ///< The fewest characters that lead to a final state.
    std::vector<bool> when_short;  ///< `can_finish` for each count below the least length.

    /// Whether a string that has come here with so many characters can be completed.
    bool can_finish(uint32_t read, Count length) const {
      if (read < length.min) return when_short[read];
      return distance != UINT32_MAX && uint64_t{read} + distance <= length.max;
    }
  };

  struct Member {
    Rule rule;
    bool is_required = false;
    bool repeats = false;
  };

  /// Its members come in any order, each at most once unless it repeats, and at least one of them.
  struct Set {
    std::vector<Member> members;
    Rule separator = 0;
    bool orders_required = false;  ///< The required members keep their order among themselves.
  };

  struct Node {
    Kind kind;
    /// Of a repeat: its unit, then its watches. Of a watch: the repeat that it ends. Of a state: for each edge, its
    /// character and its target.
    std::vector<Rule> parts;
    std::string word;  ///< Of a literal or a watch.
    ByteSet bytes;
    Count count;
    bool is_text = false;
    uint32_t detail = 0;  ///< The index of a set, or of a state's outlook.
  };

  static constexpr size_t kMaxRules = 200'000;
  static constexpr Rule kEmpty = 0;       ///< Matches no bytes.
  static constexpr Rule kImpossible = 1;  ///< Never matches.

  Grammar();

  Rule bytes(const ByteSet& set);
  Rule range(unsigned char first, unsigned char last);
  Rule one_of(std::string_view set);
  Rule literal(std::string_view word);
  Rule sequence(std::vector<Rule> parts);
  Rule choice(std::vector<Rule> options);
  Rule optional(Rule rule) { return choice({rule, kEmpty}); }
  Rule repeat(Rule unit, Count count = {});
  /// A repeat that contains none of the `avoided` words. For the sake of `TokenIndex`, the unit matches any plain
  /// character, and the words end in one that is not plain.
  Rule text(Rule unit, Count count, const std::vector<std::string>& avoided);
  Rule set(Set set);
  /// The rest of a string from a state of an automaton on. Only one that can finish may be entered.
  Rule state(Count length, Outlook outlook);
  void add_edge(Rule state, Rule character, Rule target);
  /// Adds an option to a choice, which is how a rule comes to refer to itself.
  void extend(Rule choice, Rule option) { nodes_[choice].parts.push_back(option); }

  /// Removes the options that lead nowhere, so that whatever has begun to match can be completed. Returns which rules
  /// can match at all.
  std::vector<bool> prune();

  const Node& operator[](Rule rule) const { return nodes_[rule]; }
  const Set& set_of(Rule rule) const { return sets_[nodes_[rule].detail]; }
  const Outlook& outlook_of(Rule rule) const { return outlooks_[nodes_[rule].detail]; }
  size_t size() const { return nodes_.size(); }

 private:
  Rule add(Node node);
  /// The parts that decide whether a rule can match, and how many of them must be able to.
  std::pair<std::vector<Rule>, size_t> conditions_of(Rule rule) const;

  std::vector<Node> nodes_;
  std::vector<Set> sets_;
  std::vector<Outlook> outlooks_;
};

}  // namespace moraine::text
