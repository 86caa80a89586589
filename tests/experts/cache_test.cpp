#include "experts/cache.h"

#include <gtest/gtest.h>

#include <random>

namespace moraine::experts {
namespace {

Layer layer_of(size_t expert_bytes, int count) {
  Layer layer = {.count = count};
  layer.shape.bytes = expert_bytes;
  return layer;
}

/// One token's use of one expert. Returns whether it was a hit.
bool use(Cache& cache, int layer, int expert) {
  const bool hit = cache.hold(layer, expert).has_value();
  if (!hit) cache.admit(layer, expert);
  cache.warm(layer, expert, 1);
  cache.release();
  cache.pass_time(1);
  return hit;
}

TEST(Cache, AnOftenUsedExpertOutlastsAStreamOfRareOnes) {
  Cache cache(std::vector{layer_of(100, 50)}, 200);
  for (int i = 0; i < 5; ++i) use(cache, 0, 0);
  for (int rare = 1; rare < 20; ++rare) use(cache, 0, rare);
  EXPECT_TRUE(use(cache, 0, 0));
}

TEST(Cache, OldUseFades) {
  Cache cache(std::vector{layer_of(100, 3)}, 200);
  for (int i = 0; i < 20; ++i) use(cache, 0, 0);
  cache.pass_time(1e6);
  use(cache, 0, 1);
  use(cache, 0, 2);
  EXPECT_TRUE(use(cache, 0, 1));
  EXPECT_FALSE(use(cache, 0, 0));
}

TEST(Cache, HeldExpertsAreNeverEvicted) {
  Cache cache(std::vector{layer_of(100, 3)}, 299);
  EXPECT_TRUE(cache.admit(0, 0));
  EXPECT_TRUE(cache.admit(0, 1));
  EXPECT_FALSE(cache.admit(0, 2));
  cache.release();
  EXPECT_TRUE(cache.admit(0, 2));
}

TEST(Cache, OneSlotCanBeReleasedWhileOthersStayHeld) {
  Cache cache(std::vector{layer_of(100, 4)}, 200);
  EXPECT_EQ(cache.room_for(0), 2);
  EXPECT_TRUE(cache.admit(0, 0));
  const int second = cache.admit(0, 1).value_or(-1);
  cache.release(second);
  EXPECT_EQ(cache.admit(0, 2), second);
  EXPECT_FALSE(cache.admit(0, 3));
}

TEST(Cache, AColdSlotIsPassedOverOnlyWhileItIsHeld) {
  Cache cache(std::vector{layer_of(100, 4)}, 200);
  use(cache, 0, 0);
  use(cache, 0, 1);
  const std::optional<int> cold = cache.hold(0, 0);
  const std::optional<int> warm = cache.find(0, 1);
  EXPECT_EQ(cache.coldest(0), cache.heat(0, 1));
  EXPECT_EQ(cache.admit(0, 2), warm);
  cache.warm(0, 2, 1);
  EXPECT_FALSE(cache.admit(0, 3));
  cache.release();
  EXPECT_EQ(cache.coldest(0), cache.heat(0, 0));
  EXPECT_EQ(cache.admit(0, 3), cold);
}

TEST(Cache, AnAnchoredExpertStaysHoweverCold) {
  Cache cache(std::vector{layer_of(100, 9)}, 200);
  use(cache, 0, 0);
  cache.set_anchored(0, true);
  for (int round = 0; round < 50; ++round) use(cache, 0, 1 + round % 2);
  EXPECT_TRUE(cache.find(0, 0));
  cache.free_anchors();
  use(cache, 0, 8);
  EXPECT_FALSE(cache.find(0, 0));
}

TEST(Cache, TheLeastSizeGivesEveryLayerASlot) {
  const std::vector layers = {layer_of(100, 64), layer_of(300, 2), layer_of(100, 64)};
  ASSERT_EQ(Cache::least_bytes(layers), 400U);
  Cache cache(layers, 5000);
  cache.resize(400);
  for (int layer = 0; layer < 3; ++layer) {
    EXPECT_TRUE(cache.admit(layer, 1));
    cache.release();
  }
}

TEST(Cache, AHitAlwaysFindsItsOwnExpertWithinTheRange) {
  const std::vector layers = {layer_of(3, 9), layer_of(5, 7), layer_of(3, 4)};
  constexpr size_t kBytes = 50;
  std::mt19937 random(7);
  Cache cache(layers, kBytes);
  std::vector<int> memory(kBytes, -1);
  int hits = 0;
  for (int round = 0; round < 20000; ++round) {
    if (random() % 50 == 0) {
      memory.resize(Cache::least_bytes(layers) + random() % 43, -1);
      cache.resize(memory.size());
    }
    if (random() % 1000 == 0) cache.clear();
    if (random() % 20 == 0) cache.set_anchored(static_cast<int>(random() % cache.slot_count()), random() % 4 == 0);
    const int layer = static_cast<int>(random() % layers.size());
    const int expert = static_cast<int>(random() % layers[layer].count);
    const size_t size = layers[layer].shape.bytes;
    std::optional<int> slot = cache.hold(layer, expert);
    hits += slot ? 1 : 0;
    if (!slot) {
      slot = cache.admit(layer, expert);
      for (size_t i = 0; slot && i < size; ++i) memory.at(cache.offset(*slot) + i) = layer * 100 + expert;
    }
    for (size_t i = 0; slot && i < size; ++i) ASSERT_EQ(memory.at(cache.offset(*slot) + i), layer * 100 + expert);
    cache.warm(layer, expert, 1);
    if (random() % 3 == 0) cache.release();
  }
  EXPECT_GT(hits, 2000);
}

}  // namespace
}  // namespace moraine::experts
