// Inkling 2. Its layers form blocks, and each block has a residual of its own. A layer's inputs come by attention over
// the present residual and the results of the earlier blocks, the embedding first. A row holds them in that order.
//
// Inkling-2-Mini runs its middle blocks several times. Each pass starts from the same states, has its own KV cache, and
// gets messages from the pass before.

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "models/architectures.h"
#include "models/blocks/delta_net.h"
#include "models/blocks/experts.h"
#include "models/inkling/attention.h"
#include "models/inkling/depth.h"

namespace moraine::models::inkling {
namespace {

constexpr int kMaxPasses = 16;
constexpr int kWindowPeriod = 6;

struct Loop {
  int first = 0;
  int end = 0;
  int passes = 1;

  int passes_of(int layer) const { return layer >= first && layer < end ? passes : 1; }
};

Loop read_loop(const Loader& loader, int block_layers) {
  const Keys& keys = loader.keys();
  if (keys.has("num_loops")) {
    fail("This file has the layout of Unsloth's fork ({}). Use one for llama.cpp itself: moraine pull inkling-2-mini",
         keys.name("num_loops"));
  }
  if (!keys.has("loop.count")) return {};
  const int end = keys.size("loop.end", loader.layers());
  const Loop loop = {keys.size("loop.start", end - 1), end, keys.size("loop.count", kMaxPasses)};
  keys.require_multiple("loop.start", loop.first, block_layers);
  keys.require_multiple("loop.end", loop.end, block_layers);
  return loop;
}

ExpertStyle expert_style(const Keys& keys, bool follows_previous) {
  return {.scoring = compute::Scoring::Kind::kSigmoid,
          .activation = {.gate_limit = keys.positive("activation.situ_beta"),
                         .up_limit = keys.positive("activation.situ_linear_beta"),
                         .is_soft = true},
          .normalises_weights = true,
          .follows_previous = follows_previous};
}

struct Layer {
  Layer(Loader& loader, int index, const Loop& loop)
      : window(window_of(loader.keys(), index, kWindowPeriod)),
        attention(loader, index, window, loop.passes_of(index)),
        after_attention(loader, index, {"attn_post_conv.weight"}, loader.width(), loop.passes_of(index)),
        experts(loader, index, expert_style(loader.keys(), index != loop.end)),
        after_experts(loader, index, {"ffn_post_conv.weight"}, loader.width(), loop.passes_of(index)) {
    const int width = loader.width();
    const auto vectors = [&](std::string_view name, int count) {
      return loader.floats(in_layer(index, name), {width, count});
    };
    const auto norm = [&](std::string_view name) { return Norm(loader, in_layer(index, name)); };
    const float* queries = index > 0 ? vectors("attn_res_query.weight", window > 0 ? 1 : 3) : nullptr;
    if (window > 0) readers.assign(3, {queries, norm("attn_norm.weight")});
    for (int input = 0; window == 0 && input < 3; ++input) {
      readers.emplace_back(index > 0 ? queries + input * width : nullptr,
                           norm(fmt::format("attn_{}_inp_norm.weight", "qkv"[input])));
    }
    readers.emplace_back(vectors("ffn_res_query.weight", 1), norm("ffn_norm.weight"));
    if (index < loop.first || index >= loop.end) return;
    const float* message_queries = vectors("loop_msg_query.weight", 4);
    for (int input = 0; const char* part : {"q", "k", "v", "ffn"}) {
      readers[input].load_gate(loader, index, part, message_queries + input * width);
      ++input;
    }
    loader.repeat_layer(loop.passes);
  }

  int window;
  Attention attention;
  Convolution after_attention;
  ExpertBlock experts;
  Convolution after_experts;
  std::vector<DepthReader> readers;  ///< For the queries, the keys, the values and the experts.
};

class Inkling2 final : public Architecture {
 public:
  explicit Inkling2(Loader& loader)
      : width_(loader.width()),
        block_layers_(loader.keys().size("attn_res.block_size", loader.layers())),
        blocks_(ceil_div(loader.layers(), block_layers_)),
        loop_(read_loop(loader, block_layers_)),
        logit_cap_(logit_cap_of(loader.keys())),
        epsilon_(loader.epsilon()),
        embedding_norm_(loader.host_floats("token_embd_norm.weight", {width_})),
        head_reader_(loader.floats("output_res_query.weight", {width_}), Norm(loader, "output_norm.weight")) {
    require_usual_taps(loader.keys(), "shortconv.l_cache");
    loader.keys().require_multiple("embedding_length", width_, quant::kGroupValues);
    if (int64_t{1 + blocks_} * width_ > kMaxWidth) loader.keys().refuse("attn_res.block_size", "so many blocks");
    loader.set_row_width((1 + blocks_) * width_);
    loader.for_each_layer([&](int index) {
      layers_.emplace_back(loader, index, loop_);
      if (index > loop_.first && index < loop_.end) loader.join_to_previous_layer();
    });
  }

  void begin(std::span<float> row) const override {
    normalise_embedding(row.first(width_), epsilon_);
    std::ranges::transform(embedding_norm_, row, row.begin(), std::multiplies());
    std::ranges::fill(row.subspan(width_), 0.0F);
  }

  void layer(const Pass& pass, int index) const override {
    run_layer(pass, index, 0, {});
    for (int round = 1; index + 1 == loop_.end && round < loop_.passes; ++round) repeat_loop(pass, round);
  }

  compute::Operand conclude(const Pass& pass) const override {
    return head_reader_.read(pass, {pass.residual, 1 + blocks_}, {}, pass.normalised);
  }

  Scales scales() const override { return {.logit_cap = logit_cap_}; }

 private:
  /// Copies so many states, from the one with the number `first` on.
  void copy(const Pass& pass, int first, int count, compute::Rows to) const {
    pass.device.run(compute::inkling::CopyColumns{pass.residual.from_column(first * width_), to, count * width_});
  }

  void repeat_loop(const Pass& pass, int round) const {
    const auto scope = pass.scope();
    const int loop_input = 1 + loop_.first / block_layers_;
    const int looped_blocks = (loop_.end - loop_.first) / block_layers_;
    const States earlier = {pass.rows(looped_blocks * width_), looped_blocks};
    copy(pass, 0, 1, earlier.rows);
    if (looped_blocks > 1) copy(pass, loop_input + 1, looped_blocks - 1, earlier.rows.from_column(width_));
    copy(pass, loop_input, 1, pass.residual);
    for (int index = loop_.first; index < loop_.end; ++index) run_layer(pass, index, round, earlier);
  }

  void run_layer(const Pass& pass, int index, int round, States earlier) const {
    const Layer& weights = layers_[index];
    const auto scope = pass.scope();
    const compute::Rows result = pass.rows(width_);
    const bool begins_block = index % block_layers_ == 0;
    States states = {pass.residual, 1 + ceil_div(index, block_layers_)};
    const auto read = [&](int input, compute::Operand out) {
      return weights.readers[input].read(pass, states, earlier, out);
    };

    const compute::Operand in = read(0, pass.normalised);
    const bool is_shared = weights.window > 0 && round == 0;
    weights.attention.run(
        pass, round,
        {in, is_shared ? in : read(1, pass.operand(width_)), is_shared ? in : read(2, pass.operand(width_))}, result);
    if (begins_block) copy(pass, 0, 1, pass.residual.from_column(states.count++ * width_));
    weights.after_attention.run(pass, round, {.fresh = result, .out = pass.residual, .adds = !begins_block});

    weights.experts.add(pass.into(result), read(3, pass.normalised));
    weights.after_experts.run(pass, round, {.fresh = result, .out = pass.residual, .adds = true});
  }

  int width_;
  int block_layers_;
  int blocks_;
  Loop loop_;
  float logit_cap_;
  float epsilon_;
  std::vector<float> embedding_norm_;
  DepthReader head_reader_;
  std::vector<Layer> layers_;
};

std::unique_ptr<Architecture> load(Loader& loader) { return std::make_unique<Inkling2>(loader); }

}  // namespace

std::vector<KnownArchitecture> architectures() { return {{"inkling2", load}, {"inkling2_loop", load}}; }

}  // namespace moraine::models::inkling
