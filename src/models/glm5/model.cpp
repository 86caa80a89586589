#include <variant>
#include <vector>

#include "models/architectures.h"
#include "models/blocks/delta_net.h"
#include "models/deepseek/mixed_streams.h"
#include "models/drafters/mtp_head.h"
#include "models/glm/feed_forward.h"
#include "models/glm5/delta_attention.h"
#include "models/glm5/pooled_attention.h"

namespace moraine::models::glm5 {
namespace {

/// Whether the first attention layer from this one on borrows a selection.
bool precedes_borrower(const Loader& loader, int layer) {
  while (layer < loader.layers() && has_delta_net(loader, layer)) ++layer;
  return PooledAttention::borrows_selection(loader, layer);
}

/// GLM-5.3-Flash: KDA, with MLA in every fourth layer, on DeepSeek's hyper-connected streams.
class Glm5Next final : public Architecture {
 public:
  explicit Glm5Next(Loader& loader) : width_(loader.width()), head_norm_(loader, "output_norm.weight") {
    if (precedes_borrower(loader, 0))
      loader.keys().refuse("attention.indexer.types", "a first layer without an indexer");
    loader.set_row_width(mixed_row_width(loader));
    loader.for_each_layer([&](int index) {
      constexpr auto kOwn = StreamMixer::Reading::kOwn;
      layers_.push_back(
          {StreamMixer(loader, index, "attn", kOwn),
           has_delta_net(loader, index) ? Mixer(DeltaAttention(loader, index)) : Mixer(PooledAttention(loader, index)),
           StreamMixer(loader, index, "ffn", kOwn), glm::FeedForward(loader, index)});
      if (!precedes_borrower(loader, index)) return;
      loader.join_to_previous_layer();
      carried_width_ = PoolIndexer::empty_selection(loader.keys()).stride;
    });
  }

  void begin(std::span<float> row) const override { begin_mixed_row(row, width_); }
  int carried_width() const override { return carried_width_; }

  void layer(const Pass& pass, int index) const override {
    const Layer& weights = layers_[index];
    std::visit([&](const auto& mixer) { weights.around_mixer.add(pass, mixer); }, weights.mixer);
    weights.around_feed_forward.add(pass, weights.feed_forward);
  }

  compute::Operand conclude(const Pass& pass) const override {
    const auto scope = pass.scope();
    const compute::Rows mean = pass.rows(width_);
    average_streams(pass, {mean}, 0);
    pass.device.normalise(mean, head_norm_.weight, head_norm_.epsilon, pass.normalised);
    return pass.normalised;
  }

  void commit(compute::Device& device, const compute::Batch& batch, int index) const override {
    if (const auto* delta = std::get_if<DeltaAttention>(&layers_[index].mixer)) delta->commit(device, batch);
  }

  std::unique_ptr<DraftHead> load_draft_head(Loader& loader, const gguf::Reader& file,
                                             const compute::Matrix& embedding) const override {
    turn_to_mtp_head(loader, file);
    return std::make_unique<MtpHead<PooledAttention, glm::FeedForward>>(loader, embedding, *this, head_norm_,
                                                                        "ffn_norm.weight");
  }

 private:
  using Mixer = std::variant<DeltaAttention, PooledAttention>;
  struct Layer {
    StreamMixer around_mixer;
    Mixer mixer;
    StreamMixer around_feed_forward;
    glm::FeedForward feed_forward;
  };

  int width_;
  int carried_width_ = 0;
  Norm head_norm_;
  std::vector<Layer> layers_;
};

std::unique_ptr<Architecture> load(Loader& loader) { return std::make_unique<Glm5Next>(loader); }

}  // namespace

std::vector<KnownArchitecture> architectures() {
  return {{"glm5-next", load, kHasDraftHead}, {"glm5next", load, kHasDraftHead}};
}

}  // namespace moraine::models::glm5
