#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/regex.h"

// What a regular expression cannot say for itself: that a string also has a length, or fits one pattern but no other.
namespace moraine::text {

/// A finite automaton over characters, without empty moves. It starts in state 0.
class Nfa {
 public:
  struct Edge {
    Characters characters;
    uint32_t target;
  };
  struct State {
    std::vector<Edge> edges;
    bool is_final = false;
  };

  /// Fails if it would be too large.
  explicit Nfa(const Regex& regex);
  explicit Nfa(std::vector<State> all) : states(std::move(all)) {}

  bool accepts(std::string_view text) const;

  std::vector<State> states;
};

/// The automata of one schema's patterns. Each is built once, and together they have a limited size.
class Nfas {
 public:
  const Nfa& of(const std::string& pattern);

 private:
  std::map<std::string, Nfa> known_;
  size_t states_ = 0;
};

/// For each of some automata, whether it accepts a string.
using Verdicts = std::vector<bool>;

/// Sorts the strings over `alphabet` by which of `automata` accept them. No class is empty. Fails if they would be too
/// large or too many.
std::map<Verdicts, Nfa> classify(std::span<const Nfa* const> automata, const Characters& alphabet);

/// The accepted strings that have so many characters, and none of the `banned` ones.
Rule nfa_rule(Grammar& grammar, const Nfa& nfa, Count length, Spelling spelling, const Characters& banned);

}  // namespace moraine::text
