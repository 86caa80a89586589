#include "text/grammar/grammar.h"

#include "base/error.h"

namespace moraine::text {

Grammar::Grammar() : nodes_{{Kind::kSequence}, {Kind::kChoice}} {}

Rule Grammar::bytes(const ByteSet& set) { return set.none() ? kImpossible : add({.kind = Kind::kBytes, .bytes = set}); }

Rule Grammar::range(unsigned char first, unsigned char last) {
  ByteSet set;
  for (unsigned byte = first; byte <= last; ++byte) set.set(byte);
  return bytes(set);
}

Rule Grammar::one_of(std::string_view set) {
  ByteSet members;
  for (const char byte : set) members.set(static_cast<unsigned char>(byte));
  return bytes(members);
}

Rule Grammar::literal(std::string_view word) {
  return word.empty() ? kEmpty : add({.kind = Kind::kLiteral, .word = std::string(word)});
}

Rule Grammar::sequence(std::vector<Rule> parts) {
  std::erase(parts, kEmpty);
  if (parts.size() < 2) return parts.empty() ? kEmpty : parts[0];
  return add({Kind::kSequence, std::move(parts)});
}

Rule Grammar::choice(std::vector<Rule> options) { return add({Kind::kChoice, std::move(options)}); }

Rule Grammar::repeat(Rule unit, Count count) {
  return count.min > count.max ? kImpossible : add({.kind = Kind::kRepeat, .parts = {unit}, .count = count});
}

Rule Grammar::text(Rule unit, Count count, const std::vector<std::string>& avoided) {
  const Rule rule = repeat(unit, count);
  if (rule == kImpossible) return rule;
  nodes_[rule].is_text = true;
  for (const std::string& word : avoided) {
    const Rule watch = add({Kind::kWatch, {rule}, word});
    nodes_[rule].parts.push_back(watch);
  }
  return rule;
}

Rule Grammar::set(Set set) {
  sets_.push_back(std::move(set));
  return add({.kind = Kind::kSet, .detail = static_cast<uint32_t>(sets_.size() - 1)});
}

Rule Grammar::state(Count length, Outlook outlook) {
  outlooks_.push_back(std::move(outlook));
  return add({.kind = Kind::kState, .count = length, .detail = static_cast<uint32_t>(outlooks_.size() - 1)});
}

void Grammar::add_edge(Rule state, Rule character, Rule target) {
  nodes_[state].parts.insert(nodes_[state].parts.end(), {character, target});
}

std::pair<std::vector<Rule>, size_t> Grammar::conditions_of(Rule rule) const {
  const Node& node = nodes_[rule];
  if (node.kind == Kind::kSequence) return {node.parts, node.parts.size()};
  if (node.kind == Kind::kChoice) return {node.parts, 1};
  if (node.kind == Kind::kRepeat && node.count.min > 0) return {{node.parts[0]}, 1};
  if (node.kind != Kind::kSet) return {};
  std::vector<Rule> required;
  std::vector<Rule> optional;
  for (const Member& member : set_of(rule).members) (member.is_required ? required : optional).push_back(member.rule);
  return required.empty() ? std::pair(optional, size_t{1}) : std::pair(required, required.size());
}

std::vector<bool> Grammar::prune() {
  std::vector<std::vector<Rule>> users(nodes_.size());
  std::vector<size_t> missing(nodes_.size());
  std::vector<Rule> ready;
  for (Rule rule = 0; rule < nodes_.size(); ++rule) {
    const auto [parts, needed] = conditions_of(rule);
    missing[rule] = needed;
    if (needed == 0) ready.push_back(rule);
    for (const Rule part : parts) users[part].push_back(rule);
  }
  std::vector<bool> can_match(nodes_.size());
  for (size_t i = 0; i < ready.size(); ++i) {
    can_match[ready[i]] = true;
    for (const Rule user : users[ready[i]]) {
      if (missing[user] == 0) continue;
      if (--missing[user] == 0) ready.push_back(user);
    }
  }
  for (Node& node : nodes_) {
    if (node.kind == Kind::kChoice) std::erase_if(node.parts, [&](Rule option) { return !can_match[option]; });
    if (node.kind == Kind::kRepeat && !can_match[node.parts[0]]) node.count.max = 0;
  }
  for (Set& each : sets_) std::erase_if(each.members, [&](const Member& member) { return !can_match[member.rule]; });
  return can_match;
}

Rule Grammar::add(Node node) {
  if (nodes_.size() == kMaxRules) fail("The schema needs more than the limit of {} rules. Simplify it.", kMaxRules);
  nodes_.push_back(std::move(node));
  return static_cast<Rule>(nodes_.size() - 1);
}

}  // namespace moraine::text
