#include "models/drafters/dflash.h"

#include <algorithm>
#include <vector>

#include "base/printable.h"
#include "compute/routines/routine.h"
#include "models/blocks/attention.h"
#include "models/blocks/dense.h"
#include "models/drafters/embedder.h"

namespace moraine::models {
namespace {

constexpr int kMaxLayers = 64;

/// A plain decoder over the block. All that it knows of the text before are keys and values, which every layer makes of
/// the same summary of the model's taps.
class DFlash final : public DraftHead {
 public:
  DFlash(Loader& loader, const compute::Matrix& embedding)
      : taps_(read_taps(loader)),
        block_(std::min(loader.keys().size("block_size", kMaxWidth), compute::kMaxRunRows)),
        window_(loader.keys().size("attention.sliding_window", kMaxWindow)),
        mask_(read_mask(loader)),
        embedder_(loader, embedding, "token_embd.weight"),
        summary_(loader.matrix("fc.weight", static_cast<int>(taps_.size()) * loader.width(), loader.width())),
        summary_norm_(loader, "enc.output_norm.weight"),
        last_norm_(loader, "output_norm.weight") {
    const Keys& keys = loader.keys();
    if (block_ == 1) keys.refuse("block_size", "blocks without a mask");
    constexpr std::string_view kPattern = "attention.sliding_window_pattern";
    for (int index = 0; index < keys.size("block_count", kMaxLayers); ++index) {
      if (!keys.flag_of_layer(kPattern, index)) keys.refuse(kPattern, "a layer without a window");
      layers_.push_back({Norm(loader, in_layer(index, "attn_norm.weight")),
                         AttentionBlock(loader, index, {.head_norms = true, .window = window_, .block = block_}),
                         Norm(loader, in_layer(index, "ffn_norm.weight")), DenseBlock(loader, index)});
    }
    loader.require_all_used();  // Other drafters go by the same architecture's name.
  }

  int block() const override { return block_; }
  std::span<const int> taps() const override { return taps_; }
  void tap(const Pass& pass, compute::Operand out, int first) const override {
    pass.device.run(compute::Tap{pass.residual, out, first});
  }

  void announce(std::span<const Recent> rows) override {
    embedder_.announce(rows);
    embedder_.mask_block(mask_);
  }

  void follow(const Pass& pass, compute::Operand tapped) const override {
    // A prompt's earlier rows would leave the window at once.
    const int rows = pass.rows_in_reach(window_);
    const Pass own = pass.for_last_rows(rows);
    own.project(tapped.slice(pass.batch.count - rows, rows), {{summary_, {own.residual}}});
    const compute::Operand summary = own.norm(summary_norm_);
    for (const Layer& layer : layers_) layer.attention.store(own, summary);
  }

  compute::Operand draft(const Pass& pass) const override {
    const Pass own{pass.device, pass.store, pass.batch, pass.width, embedder_.bring(pass)};
    for (const Layer& layer : layers_) {
      layer.attention.add(own, own.norm(layer.attention_norm));
      layer.feed_forward.add(own, own.norm(layer.feed_forward_norm));
    }
    return own.norm(last_norm_);
  }

 private:
  struct Layer {
    Norm attention_norm;
    AttentionBlock attention;
    Norm feed_forward_norm;
    DenseBlock feed_forward;
  };

  std::vector<int> taps_;
  int block_;
  int window_;
  int mask_;
  Embedder embedder_;
  compute::Matrix summary_;
  Norm summary_norm_, last_norm_;
  std::vector<Layer> layers_;
};

}  // namespace

std::vector<int> read_taps(const Loader& loader) {
  const auto taps = loader.keys().get("target_layers", std::vector<int>());
  const auto is_layer = [&](int tap) { return tap >= 0 && tap < loader.layers(); };
  if (taps.empty() || taps.size() > kMaxLayers || !std::ranges::all_of(taps, is_layer))
    fail("dflash.target_layers must list 1 to {} of the model's {} layers.", kMaxLayers, loader.layers());
  return taps;
}

int read_mask(const Loader& loader) {
  const int mask = loader.file().metadata().get<int>("tokenizer.ggml.mask_token_id");
  if (mask < 0 || mask >= loader.vocabulary()) fail("Its mask, token {}, is outside the model's vocabulary.", mask);
  return mask;
}

std::unique_ptr<DraftHead> load_dflash(Loader& loader, const gguf::Reader& file, const compute::Matrix& embedding) {
  const Keys keys(file.metadata());
  if (keys.architecture() != "dflash")
    fail<ForeignHead>("Its architecture is {}, not dflash.", printable(keys.architecture()));
  loader.turn_to_draft_head(file);
  return std::make_unique<DFlash>(loader, embedding);
}

}  // namespace moraine::models
