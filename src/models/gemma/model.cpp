#include <cmath>
#include <deque>
#include <optional>

#include "models/architectures.h"
#include "models/blocks/dense.h"
#include "models/blocks/experts.h"
#include "models/blocks/sandwich.h"
#include "models/gemma/attention.h"
#include "models/gemma/layer_embeddings.h"

namespace moraine::models::gemma {
namespace {

constexpr quant::Activation kGeglu = quant::Activation::geglu();
constexpr int kWindowPeriod = 6;
constexpr int kMaxLayerEmbedding = 4096;

Norm layer_norm(Loader& loader, int layer, std::string_view name) {
  return {loader, in_layer(layer, fmt::format("{}.weight", name))};
}

/// A dense network, and in some models experts beside it. Those and their router have norms of their own.
class FeedForward {
 public:
  FeedForward(Loader& loader, int layer) : dense_(loader, layer, kGeglu) {
    if (!loader.has(in_layer(layer, "ffn_gate_inp.weight"))) return;
    std::vector<float> router_norm = loader.host_floats(in_layer(layer, "ffn_gate_inp.scale"), {loader.width()});
    for (float& weight : router_norm) weight /= std::sqrt(static_cast<float>(loader.width()));
    routed_ = {ExpertBlock(loader, layer, {.activation = kGeglu}), loader.upload(router_norm),
               layer_norm(loader, layer, "pre_ffw_norm_2"), layer_norm(loader, layer, "post_ffw_norm_1"),
               layer_norm(loader, layer, "post_ffw_norm_2")};
  }

  void add(const Pass& pass, compute::Operand in) const {
    if (!routed_) return dense_.add(pass, in);
    const auto& [experts, router_norm, before, after_dense, after] = *routed_;
    const auto scope = pass.scope();
    const compute::Rows dense = pass.rows(pass.width), normalised = pass.rows(pass.width),
                        mixed = pass.rows(pass.width);
    const compute::Operand expert_input = pass.operand(pass.width), router_input = pass.operand(pass.width);
    pass.device.fork([&] {
      dense_.add(pass.into(dense), in);
      pass.device.normalise(dense, after_dense.weight, after_dense.epsilon, {normalised});
    });
    pass.device.normalise(pass.residual, before.weight, before.epsilon, expert_input);
    pass.device.normalise(pass.residual, router_norm, before.epsilon, router_input);
    experts.add(pass.into(mixed), expert_input, router_input);
    pass.device.run(compute::AddNormalised{mixed, after.weight, after.epsilon, normalised, pass.result.rows});
  }

 private:
  struct Routed {
    ExpertBlock experts;
    const float* router_norm;
    Norm before, after_dense, after;
  };

  DenseBlock dense_;
  std::optional<Routed> routed_;
};

class Gemma4 final : public Architecture {
 public:
  explicit Gemma4(Loader& loader)
      : scales_{.embedding = std::sqrt(static_cast<float>(loader.width())), .logit_cap = logit_cap_of(loader.keys())},
        head_norm_(loader, "output_norm.weight") {
    constexpr std::string_view kShared = "attention.shared_kv_layers";
    const Keys& keys = loader.keys();
    first_borrower_ = loader.layers() - (keys.get(kShared, 0) == 0 ? 0 : keys.size(kShared, loader.layers() - 1));
    loader.for_each_layer([&](int index) { load_layer(loader, index); });
  }

  void announce(const Announcement& tokens, int index) const override {
    if (embeddings_ && index == 0) embeddings_->announce(tokens);
  }

  int carried_width() const override { return carried_width_; }

  void layer(const Pass& pass, int index) const override {
    const auto& [attention, feed_forward, embedding] = layers_[index];
    const auto scope = pass.scope();
    const compute::Rows middle = pass.rows(pass.width);
    const Norm next = pass.layers.has_pair(index + 1) ? layers_[index + 1].attention.before : Norm();
    if (embeddings_ && index == 0) embeddings_->make(pass);
    if (!pass.layers.has_pair(index)) pass.norm(attention.before);
    attention.add(pass, pass.residual, middle, feed_forward.before);
    if (!embedding) return feed_forward.add(pass, middle, pass.residual, next);
    const compute::Rows late = pass.rows(pass.width);
    feed_forward.add(pass, middle, late, Norm());
    embedding->add(pass, late, pass.residual, next);
  }

  compute::Operand conclude(const Pass& pass) const override { return pass.norm(head_norm_); }
  Scales scales() const override { return scales_; }

 private:
  struct Layer {
    Sandwich<Attention> attention;
    Sandwich<FeedForward> feed_forward;
    std::optional<Sandwich<LayerEmbeddings::Block>> embedding{};
  };

  /// The last layer with keys and values of its own that has a window, or that has none, as this one does.
  int lender_of(const Keys& keys, int layer) const {
    for (int lender = first_borrower_ - 1; lender >= 0; --lender) {
      if (window_of(keys, lender, kWindowPeriod) == window_of(keys, layer, kWindowPeriod)) return lender;
    }
    keys.refuse("attention.shared_kv_layers", "keys and values from another model");
  }

  void load_layer(Loader& loader, int index) {
    const Keys& keys = loader.keys();
    constexpr std::string_view kEmbeddingSize = "embedding_length_per_layer_input";
    if (index == 0 && keys.get(kEmbeddingSize, 0) != 0)
      carried_width_ = embeddings_.emplace(loader, keys.size(kEmbeddingSize, kMaxLayerEmbedding)).width();
    if (index > 0 && carried_width_ > 0) loader.join_to_previous_layer();

    const auto norm = [&](std::string_view name) { return layer_norm(loader, index, name); };
    const Attention* lender = index < first_borrower_ ? nullptr : &layers_[lender_of(keys, index)].attention.block;
    Layer& layer = layers_.emplace_back(
        Layer{{norm("attn_norm"), Attention(loader, index, window_of(keys, index, kWindowPeriod), lender),
               norm("post_attention_norm")},
              {norm("ffn_norm"), FeedForward(loader, index), norm("post_ffw_norm")}});
    if (embeddings_) layer.embedding = {Norm(), LayerEmbeddings::Block(loader, index, *embeddings_), norm("post_norm")};
    if (const std::string scale = in_layer(index, "layer_output_scale.weight"); loader.has(scale))
      (layer.embedding ? layer.embedding->scale : layer.feed_forward.scale) = loader.host_floats(scale, {1})[0];

    for (int borrower = first_borrower_; borrower < loader.layers(); ++borrower) {
      if (lender_of(keys, borrower) != index) continue;
      carried_width_ += layer.attention.block.lend(carried_width_);
      break;
    }
  }

  Scales scales_;
  Norm head_norm_;
  int first_borrower_ = 0;
  int carried_width_ = 0;
  std::optional<LayerEmbeddings> embeddings_;
  std::deque<Layer> layers_;
};

std::unique_ptr<Architecture> load(Loader& loader) { return std::make_unique<Gemma4>(loader); }

}  // namespace

std::vector<KnownArchitecture> architectures() { return {{"gemma4", load}}; }

}  // namespace moraine::models::gemma
