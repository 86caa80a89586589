#include <vector>

#include "models/architectures.h"
#include "models/blocks/attention.h"
#include "models/blocks/dense.h"
#include "models/blocks/sandwich.h"
#include "models/drafters/dflash.h"

namespace moraine::models::glimmer {
namespace {

/// Of the norms that follow a block. Files have no key for it.
constexpr float kResultEpsilon = 1e-8F;
/// What llama.cpp takes if a file names none.
constexpr float kUsualLogitCap = 30;

/// Sliding-window layers use RoPE. Global layers have no positional encoding.
AttentionStyle style_of(const Loader& loader, int layer) {
  const int window = window_of(loader.keys(), layer, 4);
  return {.has_gate_matrix = true, .head_norms = true, .adjacent_pairs = true, .rotates = window > 0, .window = window};
}

class MuseGlimmer final : public Architecture {
 public:
  explicit MuseGlimmer(Loader& loader) : head_norm_(loader, "output_norm.weight") {
    const Keys& keys = loader.keys();
    scales_.logits = keys.positive("logit_scale");
    scales_.logit_cap = logit_cap_of(keys, kUsualLogitCap);
    loader.for_each_layer([&](int index) {
      const auto norm = [&](std::string_view name) { return Norm(loader, in_layer(index, name)); };
      const auto result_norm = [&](std::string_view name) {
        Norm after = norm(name);
        after.epsilon = kResultEpsilon;
        return after;
      };
      layers_.push_back({{norm("attn_norm.weight"), AttentionBlock(loader, index, style_of(loader, index)),
                          result_norm("post_attention_norm.weight")},
                         {norm("ffn_norm.weight"), DenseBlock(loader, index), result_norm("post_ffw_norm.weight")}});
    });
  }

  void begin(std::span<float> row) const override { normalise_embedding(row, head_norm_.epsilon); }

  void layer(const Pass& pass, int index) const override {
    const auto& [attention, feed_forward] = layers_[index];
    const auto scope = pass.scope();
    const compute::Rows middle = pass.rows(pass.width);
    if (!pass.layers.has_pair(index)) pass.norm(attention.before);
    attention.add(pass, pass.residual, middle, feed_forward.before);
    feed_forward.add(pass, middle, pass.residual,
                     pass.layers.has_pair(index + 1) ? layers_[index + 1].attention.before : Norm());
  }

  compute::Operand conclude(const Pass& pass) const override { return pass.norm(head_norm_); }
  Scales scales() const override { return scales_; }

  std::unique_ptr<DraftHead> load_draft_head(Loader& loader, const gguf::Reader& file,
                                             const compute::Matrix& embedding) const override {
    return load_dflash(loader, file, embedding);
  }

 private:
  struct Layer {
    Sandwich<AttentionBlock> attention;
    Sandwich<DenseBlock> feed_forward;
  };

  Scales scales_;
  Norm head_norm_;
  std::vector<Layer> layers_;
};

std::unique_ptr<Architecture> load(Loader& loader) { return std::make_unique<MuseGlimmer>(loader); }

}  // namespace

std::vector<KnownArchitecture> architectures() { return {{"muse-glimmer", load, kHasDraftHead}}; }

}  // namespace moraine::models::glimmer
