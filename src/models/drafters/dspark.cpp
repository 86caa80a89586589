#include "models/drafters/dspark.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "compute/routines/routine.h"
#include "models/blocks/ngram_rows.h"
#include "models/deepseek/layer.h"
#include "models/drafters/dflash.h"
#include "quant/convert.h"

namespace moraine::models {
namespace {

constexpr int kMaxLayers = 64;
constexpr int kMaxRank = 4096;
constexpr int kMaxima = 2048;
constexpr const char* kBigrams = "markov_w1.weight";

/// A low-rank table of which token follows which. It adds to each row of logits what it holds for the row before's
/// best.
class Bigrams {
 public:
  explicit Bigrams(Loader& loader) : staging_(loader.staging_rows(compute::kNarrowStepRows, 4)) {
    const gguf::Tensor& tensor = loader.file().tensor(kBigrams);
    if (!compute::LookUpBest::can_read(tensor.type))
      fail("{} is {}, but must be Q8_0, BF16, F16 or F32.", kBigrams, quant::info(tensor.type).name);
    const int rank = static_cast<int>(std::clamp<uint64_t>(tensor.dim(0), 1, kMaxRank));
    before_ = loader.matrix(kBigrams, rank, loader.vocabulary());
    after_ = loader.matrix("markov_w2.weight", rank, loader.vocabulary());
    // How far to draft goes by measured acceptance, not by the drafter's own confidence.
    if (loader.has("conf_proj.weight")) loader.claim("conf_proj.weight", {loader.width() + rank});
  }

  /// `first_token` precedes the first row, and is read anew in every pass.
  void add(const Pass& pass, const int& first_token, compute::Rows logits) const {
    const auto scope = pass.scope();
    compute::Scratch& scratch = pass.device.scratch();
    auto* const maxima = scratch.take<compute::Maximum>(kMaxima);
    compute::LookUpBest look_up = {maxima, 1, scratch.take<compute::Maximum>(compute::LookUpBest::kFinalists), before_,
                                   scratch.operand(1, before_.in)};
    pass.device.bring({&maxima->value, 1, staging_.width}, staging_, [&first_token](int /*first*/, compute::Rows to) {
      const compute::Maximum known = {0, first_token};
      std::memcpy(to.data, &known, sizeof(known));
    });
    for (int row = 0; row < logits.count; ++row) {
      if (row > 0) {
        look_up.count = std::min(kMaxima, logits.width);
        pass.device.run(compute::FindMaxima{logits.slice(row - 1, 1), look_up.count, maxima});
      }
      pass.device.run(look_up);
      pass.project(look_up.out, {{after_, {logits.slice(row, 1), 1, true}}});
    }
  }

 private:
  compute::Rows staging_;
  compute::Matrix before_, after_;
};

/// A few of the model's own kind of layer over a block whose rows all see each other. All that they know of the text
/// before is a window of latents, which every layer makes of the same summary of the model's taps.
class DSpark final : public DraftHead {
 public:
  DSpark(Loader& loader, const compute::Matrix& embedding)
      : taps_(read_taps(loader)),
        drafts_(loader.keys().size("block_size", compute::kMaxRunRows - 1)),
        window_(loader.keys().size("attention.sliding_window", kMaxWidth)),
        mask_(read_mask(loader)),
        embedding_(embedding),
        staging_(loader.staging_rows(compute::kNarrowStepRows, mixed_row_width(loader))),
        summary_(loader.matrix("fc.weight", static_cast<int>(taps_.size()) * loader.width(), loader.width())),
        summary_norm_(loader, "enc.output_norm.weight"),
        last_norm_(loader, "output_norm.weight"),
        bigrams_(loader) {
    const Keys& keys = loader.keys();
    if (!keys.get("sample_from_anchor", true)) keys.refuse("sample_from_anchor", "a first row that drafts nothing");
    SharedLatents none;
    for (int index = 0; index < keys.size("block_count", kMaxLayers); ++index)
      layers_.emplace_back(loader, index, LatentRole{.block = drafts_}, none);
    loader.require_all_used();
  }

  /// Each of its own rows drafts the token after it, so they come one later than a block's.
  int block() const override { return drafts_ + 1; }
  std::span<const int> taps() const override { return taps_; }
  void tap(const Pass& pass, compute::Operand out, int first) const override { average_streams(pass, out, first); }
  void announce(std::span<const Recent> rows) override { latest_ = rows[0][0]; }

  void follow(const Pass& pass, compute::Operand tapped) const override {
    // A prompt's earlier rows would leave the window at once, and have not come through the model's last layers.
    const int rows = pass.rows_in_reach(window_);
    const Pass own = pass.for_last_rows(rows);
    own.project(tapped.slice(pass.batch.count - rows, rows), {{summary_, {own.residual}}});
    const compute::Operand summary = own.norm(summary_norm_);
    for (const DeepSeekLayer& layer : layers_) layer.attention.store(own, summary);
  }

  compute::Operand draft(const Pass& pass) const override {
    const Pass whole{pass.device, pass.store, pass.batch, pass.width, pass.rows(staging_.width)};
    pass.device.bring(whole.residual, staging_, [this](int /*first*/, compute::Rows rows) { embed(rows); });
    // The first row only fills its place. The others stand at the positions of the block.
    Pass own = some_rows(whole, 1, drafts_);
    own.batch = pass.batch.slice(0, drafts_);
    for (const DeepSeekLayer& layer : layers_) layer.add(own, drafts_);
    return read_streams(whole, last_norm_);
  }

  void refine(const Pass& pass, compute::Rows logits) const override {
    bigrams_.add(pass, latest_, logits.slice(1, drafts_));
  }

 private:
  void embed(compute::Rows rows) const {
    const size_t row_bytes = quant::size_of(embedding_.type, embedding_.in);
    for (int index = 0; index < rows.count; ++index) {
      const std::span<float> row(rows.row(index), rows.width);
      quant::decode(embedding_.type, embedding_.data + (index == 1 ? latest_ : mask_) * row_bytes,
                    row.first(embedding_.in));
      begin_mixed_row(row, embedding_.in);
    }
  }

  std::vector<int> taps_;
  int drafts_;
  int window_;
  int mask_;
  int latest_ = 0;
  compute::Matrix embedding_;
  compute::Rows staging_;
  compute::Matrix summary_;
  Norm summary_norm_, last_norm_;
  Bigrams bigrams_;
  std::vector<DeepSeekLayer> layers_;
};

}  // namespace

std::unique_ptr<DraftHead> load_dspark(Loader& loader, const gguf::Reader& file, const compute::Matrix& embedding) {
  const Keys keys(file.metadata());
  if (keys.architecture() != "dflash" || file.find(kBigrams) == nullptr ||
      !keys.get("hyper_connection.single_pass", false))
    fail<ForeignHead>("It is not a DSpark drafter for DeepSeek-V4.1.");
  // A prompt takes no more rows than a window has through the model's last layer.
  keys.size("attention.sliding_window", loader.keys().size("attention.sliding_window", kMaxWidth));
  for (const int layer : ngram_layers(loader)) {
    if (std::ranges::count(keys.get("target_layers", std::vector<int>()), layer) > 0)
      keys.refuse("target_layers", "the input of a layer with an Engram table");
  }
  loader.turn_to_draft_head(file);
  return std::make_unique<DSpark>(loader, embedding);
}

}  // namespace moraine::models
