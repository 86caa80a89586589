#include "text/grammar/nfa.h"

#include <algorithm>
#include <set>

#include "text/grammar/keywords.h"
#include "text/utf8.h"

namespace moraine::text {
namespace {

constexpr size_t kMaxStates = 20'000;
constexpr size_t kMaxSteps = 2'000'000;  ///< Of any one construction.
constexpr size_t kMaxClasses = 64;
constexpr uint32_t kNever = UINT32_MAX;

using StateSet = std::vector<uint32_t>;

void require_small(bool is_small) {
  if (!is_small) refuse_keyword("pattern", " as its automaton would be too large");
}

bool holds(const Characters& set, char32_t code) {
  return std::ranges::any_of(set, [&](const auto& range) { return range.first <= code && code <= range.second; });
}

/// Thompson's construction, from the end of the expression to its start.
class Thompson {
 public:
  explicit Thompson(const Regex& regex) : start_(add_before(regex, kEnd)) {}

  std::vector<Nfa::State> without_empty_moves() {
    std::vector<Nfa::State> states;
    for (number(start_); states.size() < order_.size();) states.push_back(closure_of(order_[states.size()]));
    return states;
  }

 private:
  /// It reads one of its characters if it has any, and then goes on at any of `next`.
  struct Node {
    const Characters* characters = nullptr;
    StateSet next;
  };

  static constexpr uint32_t kEnd = 0;

  uint32_t add(Node node) {
    require_small(nodes_.size() < 2 * kMaxStates);
    nodes_.push_back(std::move(node));
    return static_cast<uint32_t>(nodes_.size() - 1);
  }

  uint32_t add_before(const Regex& regex, uint32_t next) {
    require_small(++steps_ < kMaxSteps);
    if (regex.kind == Regex::Kind::kCharacter) return add({&regex.characters, {next}});
    if (regex.kind == Regex::Kind::kRepeat) return add_repeat(regex.parts[0], regex.count, next);
    Node choice;
    for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) {
      const uint32_t start = add_before(*part, next);
      if (regex.kind == Regex::Kind::kSequence) next = start;
      choice.next.push_back(start);
    }
    return regex.kind == Regex::Kind::kSequence ? next : add(std::move(choice));
  }

  uint32_t add_repeat(const Regex& unit, Count count, uint32_t next) {
    if (count.min > count.max) return add({});
    uint32_t start = next;
    if (count.max == Count::kUnlimited) {
      start = add({});
      const uint32_t again = add_before(unit, start);
      nodes_[start].next = {again, next};
    } else {
      for (uint32_t i = count.min; i < count.max; ++i) start = add({nullptr, {add_before(unit, start), next}});
    }
    for (uint32_t i = 0; i < count.min; ++i) start = add_before(unit, start);
    return start;
  }

  uint32_t number(uint32_t node) {
    const auto [entry, is_new] = numbers_.try_emplace(node, order_.size());
    if (is_new) order_.push_back(node);
    return entry->second;
  }

  Nfa::State closure_of(uint32_t first) {
    Nfa::State state;
    std::set<uint32_t> seen;
    for (StateSet pending{first}; !pending.empty();) {
      const uint32_t id = pending.back();
      pending.pop_back();
      require_small(++steps_ < kMaxSteps / 4);
      if (!seen.insert(id).second) continue;
      const Node& node = nodes_[id];
      state.is_final = state.is_final || id == kEnd;
      if (node.characters != nullptr) {
        state.edges.push_back({*node.characters, number(node.next[0])});
      } else {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    return state;
  }

  std::vector<Node> nodes_{Node{}};
  size_t steps_ = 0;
  std::map<uint32_t, uint32_t> numbers_;
  StateSet order_;
  uint32_t start_;
};

StateSet after(const Nfa& nfa, const StateSet& from, char32_t code) {
  std::set<uint32_t> targets;
  for (const uint32_t state : from) {
    for (const Nfa::Edge& edge : nfa.states[state].edges) {
      if (holds(edge.characters, code)) targets.insert(edge.target);
    }
  }
  return {targets.begin(), targets.end()};
}

bool has_final(const Nfa& nfa, const StateSet& states) {
  return std::ranges::any_of(states, [&](uint32_t state) { return nfa.states[state].is_final; });
}

/// Runs some automata side by side, as one that is deterministic.
class Product {
 public:
  Product(std::span<const Nfa* const> automata, const Characters& alphabet) : automata_(automata), alphabet_(alphabet) {
    for (number(Places(automata.size(), StateSet{0})); states.size() < order_.size();) add(*order_[states.size()]);
  }

  std::vector<Nfa::State> states;
  std::vector<Verdicts> verdicts;  ///< Of each state.

 private:
  using Places = std::vector<StateSet>;  ///< Where each automaton is.

  uint32_t number(Places places) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(places), order_.size());
    if (is_new) order_.push_back(&entry->first);
    require_small(order_.size() < kMaxStates);
    return entry->second;
  }

  void add(const Places& places) {
    // Between two cuts, all characters lead to the same places.
    std::set<char32_t> cuts;
    size_t ranges = 0;
    const auto cut_around = [&](const Characters& set) {
      for (const auto& [first, last] : set) cuts.insert({first, last + 1});
      ranges += set.size();
    };
    cut_around(alphabet_);
    Verdicts& verdict = verdicts.emplace_back();
    for (size_t i = 0; i < places.size(); ++i) {
      verdict.push_back(has_final(*automata_[i], places[i]));
      for (const uint32_t state : places[i]) {
        for (const Nfa::Edge& edge : automata_[i]->states[state].edges) cut_around(edge.characters);
      }
    }
    require_small((steps_ += cuts.size() * (ranges + places.size())) < 4 * kMaxSteps);

    std::map<uint32_t, Characters> edges;
    for (auto cut = cuts.begin(); std::next(cut) != cuts.end(); ++cut) {
      if (!holds(alphabet_, *cut)) continue;
      Places next;
      for (size_t i = 0; i < places.size(); ++i) next.push_back(after(*automata_[i], places[i], *cut));
      edges[number(std::move(next))].emplace_back(*cut, *std::next(cut) - 1);
    }
    Nfa::State& state = states.emplace_back();
    for (auto& [target, characters] : edges) state.edges.push_back({std::move(characters), target});
  }

  std::span<const Nfa* const> automata_;
  const Characters& alphabet_;
  std::map<Places, uint32_t> numbers_;
  std::vector<const Places*> order_;
  size_t steps_ = 0;
};

/// For each state, the fewest characters that lead to a final one.
std::vector<uint32_t> distances_in(const Nfa& nfa) {
  std::vector<StateSet> sources(nfa.states.size());
  std::vector<uint32_t> distances(nfa.states.size(), kNever);
  StateSet reached;
  for (uint32_t state = 0; state < nfa.states.size(); ++state) {
    for (const Nfa::Edge& edge : nfa.states[state].edges) sources[edge.target].push_back(state);
    if (!nfa.states[state].is_final) continue;
    distances[state] = 0;
    reached.push_back(state);
  }
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const uint32_t source : sources[reached[i]]) {
      if (distances[source] != kNever) continue;
      distances[source] = distances[reached[i]] + 1;
      reached.push_back(source);
    }
  }
  return distances;
}

std::vector<Grammar::Outlook> outlooks_in(const Nfa& nfa, Count length) {
  std::vector<Grammar::Outlook> outlooks;
  size_t edges = 0;
  for (const Nfa::State& state : nfa.states) edges += 1 + state.edges.size();
  require_small(edges * length.min < 4 * kMaxSteps);
  for (const uint32_t distance : distances_in(nfa)) outlooks.push_back({distance, std::vector<bool>(length.min)});
  for (uint32_t read = length.min; read-- > 0;) {
    for (size_t state = 0; state < outlooks.size(); ++state) {
      outlooks[state].when_short[read] = std::ranges::any_of(nfa.states[state].edges, [&](const Nfa::Edge& edge) {
        return outlooks[edge.target].can_finish(read + 1, length);
      });
    }
  }
  return outlooks;
}

}  // namespace

Nfa::Nfa(const Regex& regex) : states(Thompson(regex).without_empty_moves()) {}

bool Nfa::accepts(std::string_view text) const {
  StateSet places{0};
  while (!text.empty() && !places.empty()) {
    const Character character = first_character(text);
    places = after(*this, places, character.code);
    text.remove_prefix(character.size);
  }
  return has_final(*this, places);
}

const Nfa& Nfas::of(const std::string& pattern) {
  if (const auto known = known_.find(pattern); known != known_.end()) return known->second;
  const Regex regex = parse_regex(pattern);
  // An attempt that fails counts in full.
  require_small((states_ += kMaxStates) < 8 * kMaxStates);
  const Nfa& nfa = known_.try_emplace(pattern, regex).first->second;
  states_ = states_ - kMaxStates + nfa.states.size();
  return nfa;
}

std::map<Verdicts, Nfa> classify(std::span<const Nfa* const> automata, const Characters& alphabet) {
  const Product product(automata, alphabet);
  std::map<Verdicts, Nfa> classes;
  for (size_t state = 0; state < product.states.size(); ++state) {
    classes.try_emplace(product.verdicts[state], product.states).first->second.states[state].is_final = true;
    require_small(classes.size() <= kMaxClasses && classes.size() * product.states.size() < 8 * kMaxStates);
  }
  return classes;
}

Rule nfa_rule(Grammar& grammar, const Nfa& nfa, Count length, Spelling spelling, const Characters& banned) {
  if (length.min > length.max) return Grammar::kImpossible;
  Nfa usable = nfa;
  for (Nfa::State& state : usable.states) {
    for (Nfa::Edge& edge : state.edges) edge.characters = spellable(subtract(edge.characters, banned), spelling);
    std::erase_if(state.edges, [](const Nfa::Edge& edge) { return edge.characters.empty(); });
  }
  std::vector<Grammar::Outlook> outlooks = outlooks_in(usable, length);
  if (!outlooks[0].can_finish(0, length)) return Grammar::kImpossible;

  std::vector<Rule> rules;
  rules.reserve(outlooks.size());
  for (Grammar::Outlook& outlook : outlooks) {
    rules.push_back(outlook.distance == kNever ? Grammar::kImpossible : grammar.state(length, std::move(outlook)));
  }
  std::map<Characters, Rule> known;
  for (size_t state = 0; state < rules.size(); ++state) {
    for (const Nfa::Edge& edge : usable.states[state].edges) {
      if (rules[edge.target] == Grammar::kImpossible) continue;
      const auto [entry, is_new] = known.try_emplace(edge.characters);
      if (is_new) entry->second = character_rule(grammar, edge.characters, spelling);
      grammar.add_edge(rules[state], entry->second, rules[edge.target]);
    }
  }
  return rules[0];
}

}  // namespace moraine::text
