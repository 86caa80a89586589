// All that a model remembers must survive a cut and return with a checkpoint, on either device.

#include "compute/check/workbench.h"
#include "engine/fixture.h"

namespace moraine::engine {
namespace {

/// With weights and caches in floats, so that a sum in another order hardly shows.
class State : public ModelTest {
 protected:
  static constexpr int kLength = 150;

  static Engine exact_engine(Settings chosen, const gguf::Reader& file) {
    chosen.kv_type = compute::KvType::F32;
    return {file, chosen};
  }

  gguf::Reader write_floats() const {
    return gguf::Reader(
        standin::write({.name = std::get<0>(GetParam()), .routing = standin::Routing::kRaw, .type = quant::Type::F32},
                       folder_ / "a.gguf"));
  }

  static double largest_error(const Bits& found, const Bits& expected) {
    const auto floats = [](const std::vector<uint32_t>& bits) {
      std::vector<float> values(bits.size());
      std::memcpy(values.data(), bits.data(), sizeof(float) * bits.size());
      return values;
    };
    double largest = found.size() == expected.size() ? 0 : INFINITY;
    for (size_t row = 0; row < found.size(); ++row) {
      const double error = compute::relative_error(floats(found[row]), floats(expected.at(row)));
      if (!(error <= largest)) largest = std::isnan(error) ? INFINITY : error;
    }
    return largest;
  }

  const Tokens tokens_ = random_tokens(kLength, 1);
  TempFolder folder_;
};

TEST_P(State, APromptCutAnywhereAgreesWithTheWholeOnTheCpu) {
  const gguf::Reader file = write_floats();
  Engine reference = exact_engine(settings_for({}), file);
  Sequence whole = reference.new_sequence();
  const Bits expected = read_all(reference, whole, tokens_);

  // Pieces of 1, 2, 3 and more tokens end at every place in a block, and every third is decoded.
  Engine engine = exact_engine(settings(), file);
  Sequence sequence = engine.new_sequence();
  Bits bits;
  for (int count = 1; sequence.size() < kLength; ++count) {
    const auto piece = std::span(tokens_).subspan(sequence.size(), std::min(count, kLength - sequence.size()));
    for (auto& row : (count % 3 == 0 ? step_one_by_one : read_all)(engine, sequence, piece))
      bits.push_back(std::move(row));
  }
  EXPECT_LT(largest_error(bits, expected), 1e-3);
}

TEST_P(State, ACheckpointBringsBackTheSameBits) {
  Engine engine(model(), settings());
  const std::span<const Token> rest = std::span(tokens_).subspan(71, 9);
  Sequence sequence = engine.new_sequence();
  engine.evaluator().prefill(sequence, std::span(tokens_).first(71));
  const compute::Buffer checkpoint = sequence.recurrent_state()->download();
  const Bits expected = read_all(engine, sequence, rest);

  engine.evaluator().prefill(sequence, random_tokens(70, 2));  // Far enough to go round a window's ring.
  rewind(sequence, 71, checkpoint);
  ASSERT_EQ(sequence.size(), 71);
  EXPECT_TRUE(same_bits(read_all(engine, sequence, rest), expected));
}

TEST(StateSizes, FlashNextGrowsByItsKeysAndValuesAndOnePooledKeyForFourTokens) {
  const gguf::Reader& file = tiny_model("flash-next");
  const auto size = [&](const std::string& key) { return file.metadata().get<uint64_t>("qwen4exp.attention." + key); };
  const uint64_t values = 2 * size("head_count_kv") * size("key_length") + size("indexer.key_length") / 4;
  const models::Layout layout = models::Model::describe(file, compute::KvType::F16);
  EXPECT_EQ(layout.total().page_bytes, layout.layer_count() / 4 * compute::kPageTokens * values * sizeof(uint16_t));
}

INSTANTIATE_TEST_SUITE_P(, State,
                         ModelTest::on_both_devices({"flash-next", "glimmer", "deepseek-v4.1", "glm-5.3-flash",
                                                     "inkling-2-mini"}),
                         ModelTest::label);

}  // namespace
}  // namespace moraine::engine
