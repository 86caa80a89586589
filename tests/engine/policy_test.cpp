// The cache policy against LRU, on the same selected experts and with the same number of slots.

#include <list>

#include "engine/fixture.h"
#include "experts/cache.h"
#include "support/routing_trace.h"

namespace moraine::engine {
namespace {

/// `visit` returns how many of one layer's selected experts were hits. Prompts only warm the cache.
double hit_rate(const RoutingTrace& trace,
                const std::function<int(int layer, const std::vector<int>& selected)>& visit) {
  double hits = 0;
  double all = 0;
  for (const auto& [is_prompt, selected] : trace.tokens) {
    for (int layer = 0; layer < trace.layers(); ++layer) {
      const int found = visit(layer, selected[layer]);
      hits += is_prompt ? 0 : found;
      all += is_prompt ? 0 : selected[layer].size();
    }
  }
  return hits / all;
}

double hits_of_ours(const RoutingTrace& trace, int slots_a_layer) {
  experts::Layer layer = {.count = trace.experts};
  layer.shape.bytes = 1;
  experts::Cache cache(std::vector(trace.layers(), layer), trace.layers() * slots_a_layer);
  experts::Demand demand;
  return hit_rate(trace, [&](int index, std::vector<int> selected) {
    demand.group(selected, trace.experts, std::vector(selected).data());
    const auto hits = std::erase_if(selected, [&](int expert) { return cache.hold(index, expert).has_value(); });
    for (const int expert : selected) cache.admit(index, expert);
    cache.note(index, demand, 1);
    cache.release();
    return static_cast<int>(hits);
  });
}

/// With one list for all layers, or with one for each.
double hits_of_lru(const RoutingTrace& trace, int slots_a_layer, int layers_a_list) {
  std::vector<std::list<int>> lists(trace.layers() / layers_a_list);
  return hit_rate(trace, [&](int layer, const std::vector<int>& selected) {
    std::list<int>& recent = lists[layer / layers_a_list];
    int hits = 0;
    for (const int expert : selected) {
      hits += static_cast<int>(recent.remove(layer * trace.experts + expert));
      recent.push_front(layer * trace.experts + expert);
    }
    while (std::ssize(recent) > slots_a_layer * layers_a_list) recent.pop_back();
    return hits;
  });
}

void expect_as_good_as_lru(const RoutingTrace& trace) {
  for (const int eighths : {1, 2, 4}) {
    const int slots = trace.experts * eighths / 8;
    const double lru = std::max(hits_of_lru(trace, slots, 1), hits_of_lru(trace, slots, trace.layers()));
    const double ours = hits_of_ours(trace, slots);
    fmt::print("{} with {}/8 cached: LRU hits {:.4f}, ours {:.4f}\n", trace.name, eighths, lru, ours);
    if (eighths < 4) {
      EXPECT_GT(ours, lru);
    } else {
      EXPECT_NEAR(ours, lru, 0.001);  // Most misses are now first uses, which no policy avoids.
    }
  }
}

TEST(CachePolicy, DoesAsWellAsLruOnAStandIn) {
  const TempFolder folder;
  const standin::Shape shape = {"qwen3moe", 4096, 5e6, 1000, 2, 2048, 256, {2, 1, 128}, {512, 10, 32}};
  const gguf::Reader file(standin::write(shape, {}, folder / "wide.gguf"));
  Engine engine(file, settings_for({}));
  Sequence sequence = engine.new_sequence();

  RoutingTrace trace = {"The stand-in", 512};
  experts::Survey before = engine.placement().survey();
  for (Token token = 0; token < 500; ++token) {
    step_one_by_one(engine, sequence, {&token, 1});
    const experts::Survey after = engine.placement().survey();
    std::vector<std::vector<int>>& selected = trace.tokens.emplace_back(token < 100).selected;
    selected.resize(after.layers.size());
    for (size_t layer = 0; layer < selected.size(); ++layer) {
      for (int expert = 0; expert < trace.experts; ++expert) {  // Heat fades, unless the expert was selected.
        if (after.layers[layer].heat[expert] > before.layers[layer].heat[expert]) selected[layer].push_back(expert);
      }
      ASSERT_EQ(selected[layer].size(), 10);
    }
    before = after;
  }
  expect_as_good_as_lru(trace);
}

TEST(CachePolicy, DoesAsWellAsLruOnRecordedRouting) {
  const std::vector<RoutingTrace> traces = recorded_traces();
  if (traces.empty()) GTEST_SKIP() << kNoRecordedTraces;
  for (const RoutingTrace& trace : traces) expect_as_good_as_lru(trace);
}

}  // namespace
}  // namespace moraine::engine
