// The plan's figures for scratch memory against real passes. On whatever GPU there is, the emulator included.

#include <gmock/gmock.h>

#include <cmath>

#include "engine/fixture.h"
#include "models/architectures.h"
#include "standin/blocks.h"
#include "standin/families.h"
#include "standin/head.h"

namespace moraine::engine {
namespace {

/// The fewest layers that show every kind of block, and a size that the emulator runs in seconds.
standin::Shape slim(standin::Shape shape) {
  shape.layers = shape.is_hybrid() || shape.window > 0 ? 4 : 2;
  shape.width = 256;
  shape.feed_forward = std::min(shape.feed_forward, 256U);
  shape.table.width = std::min(shape.table.width, 32U);
  shape.attention = {shape.latent.output_groups > 0 ? shape.latent.output_groups : 4,
                     shape.architecture == "gemma4" ? 4U : 1U, 64};
  if (shape.has_experts()) shape.experts = {6, 2, 64};
  const uint32_t delta_heads = shape.architecture == "glm5-next" ? shape.attention.heads : 1;
  if (shape.is_hybrid()) shape.delta_net = {delta_heads, delta_heads, shape.delta_net.head};
  return shape;
}

/// Two architectures have no stand-in of their own, and are made from those that they are variants of.
standin::Layout slim_layout(const std::string& architecture) {
  const standin::Recipe recipe;
  if (const auto own = standin::standin_of(architecture)) return standin::layout_of(slim(own->tiny), recipe);
  const bool is_granite = architecture == "granitemoe";
  standin::Layout layout = {slim(standin::standin_named(is_granite ? "qwen3-30b" : "qwen3.6").tiny), recipe,
                            standin::plain_mix(recipe.type)};
  layout.shape.architecture = architecture;
  if (architecture == "qwen35") {
    layout.shape.experts = {};
    layout.shape.feed_forward = 256;
  }
  standin::lay_out_decoder(layout, !is_granite);
  for (const char* key : {"attention.scale", "embedding_scale", "residual_scale", "logit_scale"}) {
    if (is_granite) layout.key(key, 0.5F);
  }
  return layout;
}

std::vector<std::string> architecture_names() {
  std::vector<std::string> names;
  for (const models::KnownArchitecture& known : models::all_architectures()) names.emplace_back(known.name);
  // These are other names for those that remain.
  for (const char* name : {"glm5next", "inkling2", "qwen4moe"}) std::erase(names, name);
  return names;
}

class LeastVram : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
    const standin::Shape& shape = standin_.shape;
    settings_.draft.mode = drafting::Mode::kOff;
    if ((shape.is_hybrid() && shape.architecture != "qwen4") ||
        standin::standin_of(shape.architecture).value_or(standin::StandIn{}).write_head != nullptr) {
      standin::write_head(file_.path(), 1);
      settings_.draft.mode = drafting::Mode::kHead;
    }
    settings_.placement.split = {static_cast<int>(shape.layers)};
  }

  /// Caps VRAM at the fewest bytes for which the plan gives this context.
  void cap_vram(int context) {
    settings_.context = context;
    const ModelSpec spec(file_, settings_.kv_type, settings_.draft);
    const plan::Machine machine = machine_for(spec.layout(), settings_);
    const auto is_accepted = [&](uint64_t vram) {
      settings_.placement.vram = {vram};
      try {
        return plan::make_plan(machine, spec.layout(), settings_.placement, context).context == context;
      } catch (const Error&) {
        return false;
      }
    };
    uint64_t refused = 0;
    uint64_t accepted = machine.gpus[0].overhead_bytes + kGiB;
    while (refused + 1 < accepted) {
      const uint64_t middle = std::midpoint(refused, accepted);
      (is_accepted(middle) ? accepted : refused) = middle;
    }
    ASSERT_TRUE(is_accepted(accepted));
  }

  /// An empty stretch of KV cache stands for all but the last `left` tokens of the context.
  static Sequence nearly_full(Engine& engine, int left) {
    Sequence sequence = engine.new_sequence();
    const Tokens skipped(engine.context() - left, 1);
    sequence.reserve(engine.context());
    sequence.extend(skipped);
    return sequence;
  }

  static void expect_finite(Logits logits) {
    EXPECT_TRUE(
        std::all_of(logits.data, logits.data + logits.size(), [](float logit) { return std::isfinite(logit); }));
  }

  static void run_widest_step(Engine& engine) {
    Sequence sequence = nearly_full(engine, compute::kMaxRunRows);
    const Tokens tokens = random_tokens(compute::kMaxRunRows, 1);
    if (const int block = engine.layout().draft_block; block > 0) {
      const engine::Run drafts[] = {{&sequence, std::span(tokens).first(block)}};
      EXPECT_EQ(engine.evaluator().draft(drafts, 0).size(), block);
    }
    const engine::Run runs[] = {{&sequence, tokens}};
    expect_finite(engine.evaluator().step(runs));
    engine.evaluator().commit(std::vector{compute::kMaxRunRows});
    EXPECT_EQ(sequence.size(), engine.context());
  }

  static void run_longest_chunk(Engine& engine) {
    const int rows = engine.evaluator().chunk();
    Sequence sequence = nearly_full(engine, rows);
    engine.evaluator().prefill(sequence, random_tokens(rows, 2), {compute::kNarrowStepRows, expect_finite});
    EXPECT_EQ(sequence.size(), engine.context());
  }

  TempFolder folder_;
  standin::Layout standin_ = slim_layout(GetParam());
  gguf::Reader file_{standin::write(standin_, folder_ / "slim.gguf")};
  Settings settings_ = settings_for({0});
};

TEST_P(LeastVram, RunsTheWidestStepAndTheLongestChunk) {
  // With one page nothing is to spare. With several, the least VRAM leaves some of them in RAM if that saves any.
  for (const int context : {compute::kPageTokens, 4 * compute::kPageTokens}) {
    SCOPED_TRACE(context);
    cap_vram(context);
    Engine engine(file_, settings_);
    ASSERT_EQ(engine.context(), context);
    run_longest_chunk(engine);
    run_widest_step(engine);
  }
}

/// What a plan for a described machine rests on.
TEST_P(LeastVram, TheEstimateForAChunkIsNearTheGpusOwnFigure) {
  constexpr int kRows = 4096;
  settings_.context = kRows;
  const ModelSpec spec(file_, settings_.kv_type, settings_.draft);
  const plan::ScratchSizes measured =
      machine_for(spec.layout(), settings_).gpus[0].scratch.value_or(plan::ScratchSizes{});
  ASSERT_TRUE(measured.chunks.contains(kRows));
  const double ratio =
      static_cast<double>(kRows * spec.layout().row_bytes) / static_cast<double>(measured.chunks.at(kRows));
  EXPECT_THAT(ratio, testing::AllOf(testing::Gt(0.5), testing::Lt(2)));
}

INSTANTIATE_TEST_SUITE_P(, LeastVram, testing::ValuesIn(architecture_names()), [](const auto& test) {
  std::string name = test.param;
  std::erase(name, '-');
  return name;
});

}  // namespace
}  // namespace moraine::engine
