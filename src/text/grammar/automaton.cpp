#include "text/grammar/automaton.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace moraine::text {
namespace {

using Kind = Grammar::Kind;

// Work is counted in frames visited. A state's row of transitions counts for about the memory that it takes.
constexpr size_t kStateWork = 32;
constexpr size_t kCrowdedWork = 200'000;
constexpr size_t kMaxWork = 2'000'000;

}  // namespace

size_t Automaton::FrameHash::operator()(const Frame& frame) const noexcept {
  return (uint64_t{frame.rule} << 32 | frame.position) * 0x9E3779B97F4A7C15 + frame.parent;
}

Automaton::Automaton(const Grammar& grammar) : grammar_(&grammar), transitions_(256, kDead) {}

Automaton::State Automaton::adopt(const Automaton& other, State state) {
  std::unordered_map<uint32_t, uint32_t> copies{{kDone, kDone}};
  Frames roots;
  for (const uint32_t root : other.states_[state].roots) {
    Frames chain;
    for (uint32_t id = root; !copies.contains(id); id = other.frames_[id].parent) chain.push_back(id);
    for (; !chain.empty(); chain.pop_back()) {
      const Frame& frame = other.frames_[chain.back()];
      const bool is_set = (*grammar_)[frame.rule].kind == Kind::kSet && frame.position != 0;
      const uint32_t position = is_set ? number(other.progresses_[frame.position]) : frame.position;
      copies[chain.back()] = intern({frame.rule, position, copies.at(frame.parent)});
    }
    roots.push_back(copies.at(root));
  }
  return state_of(std::move(roots));
}

Automaton::State Automaton::without_text(State state) {
  return room(state) == 0 ? state : state_of(states_[state].roots, false);
}

bool Automaton::is_crowded() const { return work_ > kCrowdedWork; }

uint32_t Automaton::intern(const Frame& frame) {
  const auto [entry, is_new] = frame_ids_.try_emplace(frame, static_cast<uint32_t>(frames_.size()));
  if (is_new) {
    frames_.push_back(frame);
    visitors_.push_back(kDead);
  }
  return entry->second;
}

uint32_t Automaton::number(Progress progress) {
  const auto [entry, is_new] = progress_ids_.try_emplace(progress, static_cast<uint32_t>(progresses_.size()));
  if (is_new) progresses_.push_back(std::move(progress));
  return entry->second;
}

Automaton::State Automaton::state_of(Frames roots, bool enters_text) {
  std::ranges::sort(roots);
  roots.erase(std::unique(roots.begin(), roots.end()), roots.end());
  std::pair key(std::move(roots), enters_text);
  if (const auto known = state_ids_.find(key); known != state_ids_.end()) return known->second;

  const auto state = static_cast<State>(states_.size());
  states_.push_back(expand(key.first, enters_text));
  state_ids_.emplace(std::move(key), state);
  work_ += kStateWork;

  ByteSet viable;
  for (const uint32_t leaf : states_[state].leaves) {
    const Grammar::Node& node = (*grammar_)[frames_[leaf].rule];
    if (node.kind == Kind::kBytes) viable |= node.bytes;
    if (node.kind == Kind::kLiteral) viable.set(static_cast<uint8_t>(node.word[frames_[leaf].position]));
  }
  transitions_.resize(transitions_.size() + 256);
  for (size_t byte = 0; byte < 256; ++byte) transitions_[size_t{state} * 256 + byte] = viable[byte] ? kUnknown : kDead;
  return state;
}

Automaton::Readings Automaton::expand(Frames roots, bool enters_text) {
  const auto visitor = static_cast<State>(states_.size());
  Frames pending = roots;
  Readings readings{std::move(roots)};
  while (!pending.empty()) {
    const uint32_t id = pending.back();
    pending.pop_back();
    if (++work_ > kMaxWork)
      fail("The reply can be read in too many ways by its schema. Make the schema less ambiguous.");
    if (std::exchange(visitors_[id], visitor) == visitor) continue;

    const Frame frame = frames_[id];
    const Grammar::Node& node = (*grammar_)[frame.rule];
    if (id == kDone) {
      readings.is_complete = true;
    } else if (frame.rule == Grammar::kEmpty) {
      pending.push_back(frame.parent);
    } else if (node.kind == Kind::kSequence) {
      // The last part returns straight to the parent, so that a rule that ends in itself piles up no frames.
      const bool is_last = frame.position + 1 == node.parts.size();
      const uint32_t rest = is_last ? frame.parent : intern({frame.rule, frame.position + 1, frame.parent});
      pending.push_back(intern({node.parts[frame.position], 0, rest}));
    } else if (node.kind == Kind::kChoice) {
      for (const Rule option : node.parts) pending.push_back(intern({option, 0, frame.parent}));
    } else if (node.kind == Kind::kRepeat) {
      expand_repeat(frame, enters_text, readings, pending);
    } else if (node.kind == Kind::kSet) {
      expand_set(frame, pending);
    } else if (node.kind == Kind::kState) {
      expand_state(frame, pending);
    } else {
      readings.leaves.push_back(id);
    }
  }
  return readings;
}

void Automaton::expand_repeat(const Frame& frame, bool enters_text, Readings& readings, Frames& pending) {
  const Grammar::Node& node = (*grammar_)[frame.rule];
  if (frame.position >= node.count.min) pending.push_back(frame.parent);
  if (frame.position >= node.count.max || (node.is_text && !enters_text)) return;
  if (node.is_text) readings.room = std::max(readings.room, node.count.max - frame.position);

  // Without a maximum, all counts from the minimum on are alike.
  const bool counts = node.count.max != Count::kUnlimited || frame.position < node.count.min;
  const uint32_t again = intern({frame.rule, frame.position + (counts ? 1 : 0), frame.parent});
  pending.push_back(intern({node.parts[0], 0, again}));
  for (size_t i = 1; i < node.parts.size(); ++i) pending.push_back(intern({node.parts[i], 0, kDone}));
}

void Automaton::expand_set(const Frame& frame, Frames& pending) {
  const Grammar::Set& set = grammar_->set_of(frame.rule);
  auto [taken, follows_member] = progresses_[frame.position];
  taken.resize(set.members.size());
  bool lacks_required = false;
  bool can_go_on = false;
  for (size_t i = 0; i < taken.size(); ++i) {
    const Grammar::Member& member = set.members[i];
    if (taken[i] || (member.is_required && std::exchange(lacks_required, true) && set.orders_required)) continue;
    can_go_on = true;
    if (follows_member) continue;
    Progress next{taken, true};
    next.taken[i] = !member.repeats;
    pending.push_back(intern({member.rule, 0, intern({frame.rule, number(std::move(next)), frame.parent})}));
  }
  if (!follows_member) return;
  if (!lacks_required) pending.push_back(frame.parent);
  if (!can_go_on) return;
  pending.push_back(intern({set.separator, 0, intern({frame.rule, number(Progress{taken}), frame.parent})}));
}

void Automaton::expand_state(const Frame& frame, Frames& pending) {
  const Grammar::Node& node = (*grammar_)[frame.rule];
  const bool is_long_enough = frame.position >= node.count.min;
  if (is_long_enough && grammar_->outlook_of(frame.rule).distance == 0) pending.push_back(frame.parent);
  const uint32_t read = frame.position + (is_long_enough && node.count.max == Count::kUnlimited ? 0 : 1);
  for (size_t edge = 0; edge < node.parts.size(); edge += 2) {
    const Rule target = node.parts[edge + 1];
    if (!grammar_->outlook_of(target).can_finish(read, node.count)) continue;
    pending.push_back(intern({node.parts[edge], 0, intern({target, read, frame.parent})}));
  }
}

Automaton::State Automaton::step(State state, uint8_t byte) {
  Frames roots;
  Frames watches;
  std::vector<Rule> ended;
  for (const uint32_t leaf : states_[state].leaves) {
    const Frame frame = frames_[leaf];
    const Grammar::Node& node = (*grammar_)[frame.rule];
    const bool is_watch = node.kind == Kind::kWatch;
    if (node.kind == Kind::kBytes ? !node.bytes[byte] : static_cast<uint8_t>(node.word[frame.position]) != byte)
      continue;
    if (frame.position + 1 < node.word.size()) {
      (is_watch ? watches : roots).push_back(intern({frame.rule, frame.position + 1, frame.parent}));
    } else if (is_watch) {
      ended.push_back(node.parts[0]);
    } else {
      roots.push_back(frame.parent);
    }
  }
  std::erase_if(roots, [&](uint32_t root) { return std::ranges::count(ended, frames_[root].rule) > 0; });
  work_ += states_[state].leaves.size() / 32;

  State target = kDead;
  if (!roots.empty()) {
    roots.insert(roots.end(), watches.begin(), watches.end());
    target = state_of(std::move(roots));
  }
  return transitions_[size_t{state} * 256 + byte] = target;
}

}  // namespace moraine::text
