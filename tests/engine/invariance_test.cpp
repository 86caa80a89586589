// The logits must not depend on how the work was scheduled.

#include "engine/fixture.h"

namespace moraine::engine {
namespace {

class Invariance : public ModelTest {
 protected:
  /// A prompt over three pages, and then some steps.
  static Bits prompt_and_steps(const Settings& chosen) {
    Engine engine(model(), chosen);
    Sequence sequence = engine.new_sequence();
    Bits bits = read_all(engine, sequence, random_tokens(129, 1));
    for (auto& row : step_one_by_one(engine, sequence, random_tokens(3, 2))) bits.push_back(std::move(row));
    return bits;
  }
};

TEST_P(Invariance, ThreadsAndChunks) {
  Settings chosen = settings();
  const Bits expected = prompt_and_steps(chosen);
  ASSERT_NE(expected[0], expected[1]);

  chosen.placement.cpu.threads = 3;
  EXPECT_TRUE(same_bits(prompt_and_steps(chosen), expected));

  chosen.placement.cpu.threads = 1;
  chosen.prompt_chunk = 64;  // The last chunk is a lone token.
  EXPECT_TRUE(same_bits(prompt_and_steps(chosen), expected));
}

TEST_P(Invariance, ChunksOfAPromptThatStartsOffTheGrid) {
  const auto after_steps = [](int chunk) {
    Settings chosen = settings();
    chosen.prompt_chunk = chunk;
    Engine engine(model(), chosen);
    Sequence sequence = engine.new_sequence();
    step_one_by_one(engine, sequence, random_tokens(5, 1));
    return read_all(engine, sequence, random_tokens(70, 2));
  };
  EXPECT_TRUE(same_bits(after_steps(1), after_steps(128)));
}

TEST_P(Invariance, BatchCompanions) {
  Engine engine(model(), settings());
  constexpr int kRounds = 4;
  const int most = engine.evaluator().step_rows();
  ASSERT_EQ(most, compute::kWideStepRows);
  const Tokens next = random_tokens(kRounds * most, 1);
  // One sequence is empty, and one crosses into a new page.
  const auto start = [&](int index) {
    Sequence sequence = engine.new_sequence();
    engine.evaluator().prefill(sequence, random_tokens(index == 1 ? 63 : index % 3, index));
    return sequence;
  };
  std::vector<Bits> alone;
  for (int index = 0; index < most; ++index) {
    Sequence sequence = start(index);
    alone.push_back(step_one_by_one(engine, sequence, std::span(next).subspan(kRounds * index, kRounds)));
  }

  std::vector<Sequence> sequences;
  sequences.reserve(most);
  for (int index = 0; index < most; ++index) sequences.push_back(start(index));
  for (const auto& [round, rows] : {std::pair{0, most}, {1, 23}, {2, compute::kNarrowStepRows}, {3, 5}}) {
    std::vector<engine::Run> runs;
    Bits expected, together;
    for (int index = rows - 1; index >= 0; --index) {
      runs.push_back({&sequences[index], std::span(next).subspan(kRounds * index + round, 1)});
      expected.push_back(alone[index][round]);
    }
    append(together, engine.evaluator().step(runs));
    EXPECT_TRUE(same_bits(together, expected)) << rows << " rows";
  }
}

TEST_P(Invariance, ChunkCompanions) {
  Engine engine(model(), settings());
  // They start at 0, off the grid and in a later page. One is a lone token, and one crosses into a new page.
  constexpr std::pair<int, int> kStartsAndLengths[] = {{0, 5}, {60, 20}, {3, 1}, {130, 33}};
  const Tokens next = random_tokens(2, 9);
  std::vector<Sequence> sequences;
  std::vector<Tokens> prompts;
  std::vector<Bits> alone;
  for (const auto& [start, length] : kStartsAndLengths) {
    Sequence own = engine.new_sequence();
    for (Sequence* sequence : {&own, &sequences.emplace_back(engine.new_sequence())})
      engine.evaluator().prefill(*sequence, random_tokens(start, length));
    Bits& bits = alone.emplace_back(read_all(engine, own, prompts.emplace_back(random_tokens(length, start))));
    for (auto& row : step_one_by_one(engine, own, next)) bits.push_back(std::move(row));
  }

  std::vector<Bits> together(sequences.size());
  std::vector<PromptPart> parts;
  for (size_t index = 0; index < sequences.size(); ++index) {
    const auto take = [&bits = together[index]](Logits logits) { append(bits, logits); };
    parts.push_back({&sequences[index], prompts[index], {kStartsAndLengths[index].second, take}});
  }
  engine.evaluator().prefill(parts);
  for (size_t index = 0; index < sequences.size(); ++index) {
    for (auto& row : step_one_by_one(engine, sequences[index], next)) together[index].push_back(std::move(row));
    EXPECT_TRUE(same_bits(together[index], alone[index])) << index;
  }
}

TEST_P(Invariance, DeferredCommitWithEveryKeptCount) {
  Engine engine(model(), settings());
  const Tokens prompt = random_tokens(58, 1);
  // Enough for every count to be kept in turn, 0 + 1 + ... + 7, and to be checked after the last.
  constexpr int kDraft = 7;
  const Tokens truth = random_tokens(29 + kDraft, 2);
  const Tokens other = random_tokens(kDraft + 1, 3);

  Sequence sequence = engine.new_sequence();
  engine.evaluator().prefill(sequence, prompt);
  const Bits expected = step_one_by_one(engine, sequence, truth);
  Sequence companion = engine.new_sequence();
  const Bits expected_other = step_one_by_one(engine, companion, other);

  sequence.clear();
  companion.clear();
  engine.evaluator().prefill(sequence, prompt);
  int done = 0;
  for (int kept = 0; kept <= kDraft; done += kept++) {
    Tokens draft = random_tokens(kDraft, 100 + kept);
    std::copy_n(truth.begin() + done, kept, draft.begin());
    const engine::Run runs[] = {{&companion, {&other[kept], 1}}, {&sequence, draft}};
    Bits bits;
    append(bits, engine.evaluator().step(runs));
    engine.evaluator().commit({&kept, 1});

    EXPECT_TRUE(bits[0] == expected_other[kept]) << kept << " kept";
    EXPECT_TRUE(same_bits({bits.begin() + 1, bits.begin() + 1 + kept},
                          {expected.begin() + done, expected.begin() + done + kept}))
        << kept << " kept";
    ASSERT_EQ(sequence.size(), 58 + done + kept);
  }
  EXPECT_TRUE(same_bits(step_one_by_one(engine, sequence, std::span(truth).subspan(done)),
                        {expected.begin() + done, expected.end()}));
}

TEST_P(Invariance, FullStepsOfOneAndOfTwoSequences) {
  Engine engine(model(), settings());
  const Tokens tokens = random_tokens(24, 1);
  const std::span<const Token> all(tokens);
  Sequence first = engine.new_sequence();
  const Bits expected = step_one_by_one(engine, first, all);

  first.clear();
  Bits bits;
  append(bits, engine.evaluator().step(std::vector<engine::Run>{{&first, all.first(16)}}));
  engine.evaluator().commit(std::vector{16});
  EXPECT_TRUE(same_bits(bits, {expected.begin(), expected.begin() + 16}));

  Sequence second = engine.new_sequence();
  engine.evaluator().step(std::vector<engine::Run>{{&first, all.subspan(16, 6)}, {&second, all.first(10)}});
  engine.evaluator().commit(std::vector{2, 9});
  EXPECT_TRUE(same_bits(step_one_by_one(engine, first, all.subspan(18, 1)), {expected[18]}));
  EXPECT_TRUE(same_bits(step_one_by_one(engine, second, all.subspan(9, 1)), {expected[9]}));
}

INSTANTIATE_TEST_SUITE_P(, Invariance, ModelTest::on_both_devices(distinct_models()), ModelTest::label);

}  // namespace
}  // namespace moraine::engine
