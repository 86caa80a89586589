// What the host cache reads while it decodes, beside a cache with VRAM's policy and one that knows the future.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <deque>
#include <numeric>
#include <random>

#include "experts/host_cache.h"
#include "support/routing_trace.h"

namespace moraine::experts {
namespace {

/// In experts a decoded token.
struct Reads {
  double all;
  double early;  ///< In the first `kEarlyTokens` of each answer.
  double later;
};
constexpr int kEarlyTokens = 64;

/// `visit(layer, demand, rows, is_prompt)` takes a prompt whole, or one decoded token, and returns the experts read.
template <class Visit>
Reads replay(const RoutingTrace& trace, Visit visit) {
  std::array<double, 2> reads{};
  std::array<double, 2> tokens{};
  Demand demand;
  int decoded = 0;
  for (auto first = trace.tokens.begin(), end = first; first != trace.tokens.end(); first = end) {
    const bool is_prompt = first->is_prompt;
    end = is_prompt ? std::ranges::find(first, trace.tokens.end(), false, &RoutingTrace::Token::is_prompt) : first + 1;
    decoded = is_prompt ? 0 : decoded + 1;
    const int part = decoded > kEarlyTokens ? 1 : 0;
    tokens[part] += is_prompt ? 0 : 1;
    for (int layer = 0; layer < trace.layers(); ++layer) {
      std::vector<int> selected;
      for (const auto& token : std::span(first, end))
        std::ranges::copy(token.selected[layer], std::back_inserter(selected));
      demand.group(selected, trace.experts, std::vector(selected).data());
      const auto count = static_cast<double>(visit(layer, demand, static_cast<int>(end - first), is_prompt));
      reads[part] += is_prompt ? 0 : count;
    }
  }
  return {(reads[0] + reads[1]) / (tokens[0] + tokens[1]), reads[0] / tokens[0], reads[1] / tokens[1]};
}

/// Their experts take one byte each, and lie in no file.
std::vector<Layer> layers_of(const RoutingTrace& trace) {
  Layer layer = {.count = trace.experts};
  layer.shape.bytes = 1;
  return std::vector(trace.layers(), layer);
}

Reads reads_of_host_cache(const RoutingTrace& trace, int slots) {
  platform::DiskQueue disk;
  HostCache cache(layers_of(trace), slots, disk, nullptr);
  return replay(trace, [&](int layer, const Demand& demand, int rows, bool is_prompt) {
    std::vector uses = demand.uses();
    cache.begin(layer, demand);
    cache.note(layer, demand, rows, is_prompt);
    const auto misses = std::ranges::count_if(uses, [&](const Use& use) { return !cache.hold(layer, use.expert); });
    for (std::span rest = uses; !rest.empty(); cache.release()) rest = rest.subspan(cache.request(layer, rest));
    return misses;
  });
}

Reads reads_by_recent_use(const RoutingTrace& trace, int slots) {
  Cache cache(layers_of(trace), slots);
  return replay(trace, [&](int layer, const Demand& demand, int rows, bool /*is_prompt*/) {
    std::vector misses = demand.uses();
    std::erase_if(misses, [&](const Use& use) { return cache.hold(layer, use.expert).has_value(); });
    for (const Use& use : misses) cache.admit(layer, use.expert);
    cache.note(layer, demand, rows);
    cache.release();
    return misses.size();
  });
}

/// Belady's policy: the expert that decoding needs last leaves first.
Reads reads_with_foresight(const RoutingTrace& trace, int slots) {
  std::vector<std::deque<size_t>> needed_at(static_cast<size_t>(trace.layers()) * trace.experts);
  size_t now = 0;
  replay(trace, [&](int layer, const Demand& demand, int /*rows*/, bool is_prompt) {
    for (const Use& use : demand.uses()) {
      if (!is_prompt) needed_at[layer * trace.experts + use.expert].push_back(now);
    }
    return ++now;
  });
  const auto entry = [&](int id) { return std::pair(needed_at[id].empty() ? now : needed_at[id].front(), id); };
  std::set<std::pair<size_t, int>> cached;
  return replay(trace, [&](int layer, const Demand& demand, int /*rows*/, bool is_prompt) {
    int misses = 0;
    for (const Use& use : demand.uses()) {
      const int id = layer * trace.experts + use.expert;
      misses += cached.erase(entry(id)) == 0 ? 1 : 0;
      if (!is_prompt) needed_at[id].pop_front();
      cached.insert(entry(id));
    }
    while (std::ssize(cached) > slots) cached.erase(std::prev(cached.end()));
    return misses;
  });
}

/// Returns the host cache's reads.
Reads expect_no_more_reads_than_by_recent_use(const RoutingTrace& trace, int eighths) {
  const int slots = trace.layers() * trace.experts * eighths / 8;
  const Reads ours = reads_of_host_cache(trace, slots);
  const Reads recent = reads_by_recent_use(trace, slots);
  const Reads ideal = reads_with_foresight(trace, slots);
  const auto text = [](const Reads& reads) {
    return fmt::format("{:.2f} ({:.2f}, then {:.2f})", reads.all, reads.early, reads.later);
  };
  fmt::print("{} with {}/8 cached reads {} experts a token, by recent use {}, with foresight {}\n", trace.name, eighths,
             text(ours), text(recent), text(ideal));
  EXPECT_LE(ours.all, recent.all);
  EXPECT_GE(ours.all, ideal.all);
  return ours;
}

/// An agent's conversation, routed as in DeepSeek's stand-in: a score is the sum of a lasting part, a topic's, one that
/// drifts and the token's own. With `role_weight`, prompts and answers each have a further part.
RoutingTrace conversation(const std::string& name, float role_weight) {
  constexpr int kLayers = 8;
  constexpr int kCount = 192;
  constexpr int kSelected = 4;
  constexpr size_t kTopicTokens = 240;
  constexpr int kAnswer = 200;
  std::mt19937 random(1);
  const auto noise = [&] {
    std::vector<float> values(size_t{kLayers} * kCount);
    const auto uniform = [&] { return static_cast<float>(random()) * 0x1p-31F - 1; };
    std::ranges::generate(values, [&] { return uniform() + uniform() + uniform(); });
    return values;
  };
  const std::vector<float> lasting = noise();
  const std::array roles = {noise(), noise()};
  std::vector<float> topic;
  std::vector<float> drift = noise();
  RoutingTrace trace = {name, kCount};
  for (const int prompt : {3000, 100, 800, 250, 3000, 60, 1500, 400, 2000}) {
    for (int position = 0; position < prompt + kAnswer; ++position) {
      if (trace.tokens.size() % kTopicTokens == 0) topic = noise();
      RoutingTrace::Token& token = trace.tokens.emplace_back(position < prompt);
      const std::vector<float> step = noise();
      std::vector<float> scores = noise();
      for (size_t i = 0; i < scores.size(); ++i) {
        drift[i] = 0.78F * drift[i] + 0.63F * step[i];
        scores[i] += 1.4F * lasting[i] + topic[i] + 1.6F * drift[i] + role_weight * roles[token.is_prompt ? 1 : 0][i];
      }
      for (int layer = 0; layer < kLayers; ++layer) {
        std::vector<int> experts(kCount);
        std::iota(experts.begin(), experts.end(), 0);
        std::ranges::partial_sort(experts, experts.begin() + kSelected, std::greater(),
                                  [&](int expert) { return scores[layer * kCount + expert]; });
        token.selected.emplace_back(experts.begin(), experts.begin() + kSelected);
      }
    }
  }
  return trace;
}

TEST(DiskPolicy, AnAnswerStartsWithFewMoreReadsThanItGoesOnWith) {
  const RoutingTrace trace = conversation("A conversation", 0);
  for (const int eighths : {2, 4}) {
    const Reads reads = expect_no_more_reads_than_by_recent_use(trace, eighths);
    EXPECT_LE(reads.early, 1.25 * reads.later);
  }
}

TEST(DiskPolicy, PromptsThatFavourOtherExpertsLeaveThoseOfTheAnswers) {
  const RoutingTrace trace = conversation("A conversation in two roles", 1.4F);
  for (const int eighths : {2, 4}) expect_no_more_reads_than_by_recent_use(trace, eighths);
}

TEST(DiskPolicy, ReadsNoMoreThanByRecentUseOnRecordedRouting) {
  const std::vector<RoutingTrace> traces = recorded_traces();
  if (traces.empty()) GTEST_SKIP() << kNoRecordedTraces;
  for (const RoutingTrace& trace : traces) {
    for (const int eighths : {1, 2, 4, 5}) expect_no_more_reads_than_by_recent_use(trace, eighths);
  }
}

}  // namespace
}  // namespace moraine::experts
