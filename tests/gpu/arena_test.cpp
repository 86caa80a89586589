#include "compute/arena.h"

#include <gmock/gmock.h>

#include <vector>

#include "support/error_of.h"

namespace moraine::compute {
namespace {

class ArenaTest : public testing::Test {
 protected:
  std::vector<std::byte> memory = std::vector<std::byte>(4096);
  Arena arena{memory.data(), memory.size()};
  std::vector<size_t> told;
};

TEST_F(ArenaTest, TheTenantHasWhatLiesBetweenWeightsAndSequences) {
  EXPECT_EQ(arena.allocate(300, Lifetime::kModel).get(), memory.data());
  arena.lend([&](size_t bytes) { told.push_back(bytes); }, 0);
  EXPECT_EQ(arena.spare(), memory.data() + 512);
  {
    const Buffer page = arena.allocate(1000, Lifetime::kSequence);
    const Buffer late_weights = arena.allocate(1, Lifetime::kModel);
    EXPECT_EQ(page.get(), memory.data() + 3072);
    EXPECT_EQ(arena.spare(), memory.data() + 512);
  }
  EXPECT_THAT(told, testing::ElementsAre(2560, 2304, 2560, 3584));
}

TEST_F(ArenaTest, GapsAreFilledBeforeTheTenantLosesRoom) {
  Buffer first = arena.allocate(1024, Lifetime::kSequence);
  const Buffer second = arena.allocate(256, Lifetime::kSequence);
  arena.lend([&](size_t bytes) { told.push_back(bytes); }, 0);
  first.reset();
  const Buffer third = arena.allocate(512, Lifetime::kSequence);
  const Buffer fourth = arena.allocate(512, Lifetime::kSequence);
  EXPECT_EQ(fourth.get(), memory.data() + 3072);
  EXPECT_TRUE(told.empty());
  arena.lend({}, 0);
}

TEST_F(ArenaTest, OnlyTheLowestAllocationBelowAGapThatFitsIsStranded) {
  Buffer small = arena.allocate(256, Lifetime::kSequence);
  Buffer large = arena.allocate(512, Lifetime::kSequence);
  const Buffer middle = arena.allocate(256, Lifetime::kSequence);
  const Buffer lowest = arena.allocate(512, Lifetime::kSequence);
  arena.lend([](size_t) {}, 0);
  small.reset();
  EXPECT_FALSE(arena.is_stranded(lowest.get()));
  large.reset();
  EXPECT_TRUE(arena.is_stranded(lowest.get()));
  EXPECT_FALSE(arena.is_stranded(middle.get()));
}

TEST_F(ArenaTest, TheTenantKeepsItsLeastShare) {
  arena.lend([](size_t) {}, 1024);
  EXPECT_THAT(error_of([&] { arena.allocate(3073, Lifetime::kSequence); }), testing::HasSubstr("--vram"));
  EXPECT_NE(arena.allocate(3072, Lifetime::kSequence), nullptr);
}

}  // namespace
}  // namespace moraine::compute
