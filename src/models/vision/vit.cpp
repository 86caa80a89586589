#include "models/vision/vit.h"

#include <algorithm>

#include "compute/routines/routine.h"
#include "models/vision/segment_stream.h"

namespace moraine::models {

/// One picture on its way through the tower, with its memory on the device.
class Vit::Encoding {
 public:
  Encoding(const Vit& vit, compute::Device& device, const image::Picture& picture)
      : vit_(vit), style_(vit.style_), device_(device), picture_width_(picture.width), rgb_(put(picture.rgb)) {
    const GridSize grid = {picture.height / vit.patch_size_, picture.width / vit.patch_size_};
    const int longer_side = std::max(grid.rows, grid.columns);
    const PatchOrder order(grid, style_.global_period > 0 ? vit.table_side_ : longer_side);
    cells_ = put(order.cells);
    whole_ = put_windows({0, grid.count()});
    windows_ = put_windows(order.window_bounds);
    merge_sources_ = put(order.merged(vit.merge_));
    if (style_.learned_position != nullptr) {
      std::vector<compute::TableSample> samples(order.cells.size());
      std::ranges::transform(order.cells, samples.begin(), [&](compute::PatchCell cell) {
        return style_.learned_position(vit.table_side_, grid, cell);
      });
      samples_ = put(samples);
    }
    if (style_.rope) {
      rope_ = *style_.rope;
      rope_.turns = put(axial_turns(vit.width_ / vit.heads_, style_.first_position, longer_side));
    }
    residual_ = allocate_rows(grid.count(), vit.width_);
    result_ = allocate_rows(grid.in_squares_of(vit.merge_).count(), vit.output_width());
  }

  void run_segment(int index, const std::byte* segment) {
    const compute::Scratch::Scope scope(device_.scratch());
    segment_ = segment;
    const int blocks = static_cast<int>(vit_.blocks_.size());
    if (index == 0) return embed();
    if (index > blocks) return merge_and_project();
    const bool is_global = style_.global_period == 0 || index % style_.global_period == 0 || index == blocks;
    attend(vit_.blocks_[index - 1], is_global ? whole_ : windows_);
    // The hidden rows are the widest by far, so only some exist at a time.
    constexpr int kMostRows = 4096;
    const int at_once = ceil_div(residual_.count, ceil_div(residual_.count, kMostRows));
    for (int first = 0; first < residual_.count; first += at_once)
      feed_forward(vit_.blocks_[index - 1], residual_.slice(first, std::min(at_once, residual_.count - first)));
  }

  std::vector<float> download() const {
    std::vector<float> rows(result_.size());
    device_.download(rows.data(), result_.data, sizeof(float) * rows.size());
    return rows;
  }

 private:
  void embed() const {
    const compute::Operand pixels = operand(residual_.count, vit_.embedding_.weights.columns);
    device_.run(compute::CutPatches{rgb_, picture_width_, vit_.patch_size_, vit_.levels_.in(segment_), cells_, pixels});
    placed(vit_.embedding_).apply(device_, pixels, {residual_});
    if (samples_ != nullptr) device_.run(compute::AddPositions{residual_, vit_.table_.in(segment_), samples_});
    if (vit_.first_norm_) placed(*vit_.first_norm_).apply(device_, residual_, {residual_});
  }

  void attend(const Block& block, const compute::PatchWindows& windows) const {
    device_.run(compute::AddPatchAttention{residual_, placed(block.attention_norm), placed(block.qkv),
                                           placed(block.attention_out), vit_.heads_, rope_, cells_, windows});
  }

  void feed_forward(const Block& block, compute::Rows residual) const {
    const compute::PatchNorm norm = placed(block.feed_forward_norm);
    const compute::Affine up = placed(block.up), down = placed(block.down);
    if (style_.feed_forward != VitStyle::FeedForward::kSwiGlu) {
      const bool by_tanh = style_.feed_forward == VitStyle::FeedForward::kGeluByTanh;
      return device_.run(compute::AddPatchFeedForward{residual, norm, up, down, by_tanh});
    }
    const compute::Scratch::Scope scope(device_.scratch());
    const compute::Operand in = operand(residual.count, vit_.width_);
    norm.apply(device_, residual, in);
    device_.feed_forward(in, {placed(block.gate).weights, up.weights, down.weights}, {residual, 1, true});
  }

  void merge_and_project() const {
    const compute::Rows patches = device_.scratch().rows(residual_.count, vit_.width_);
    placed(vit_.last_norm_).apply(device_, residual_, {patches});
    const int places = vit_.merge_ * vit_.merge_;
    compute::Operand rows = operand(result_.count, places * vit_.width_);
    device_.run(compute::MergePatches{patches, merge_sources_, places, style_.merges_channels_outermost, rows});
    for (const Linear& linear : std::span(vit_.projector_).first(vit_.projector_.size() - 1))
      rows = placed(linear).activated(device_, rows, false);
    placed(vit_.projector_.back()).apply(device_, rows, {result_});
  }

  // Weights where the present segment lies.
  compute::PatchNorm placed(const Norm& norm) const {
    return {norm.weight.in(segment_), style_.has_rms_norms ? nullptr : norm.bias.in(segment_), vit_.epsilon_};
  }
  compute::Affine placed(const Linear& linear) const { return {linear.weights.in(segment_), linear.bias.in(segment_)}; }

  compute::Operand operand(int rows, int width) const { return device_.scratch().operand(rows, width); }

  template <class T>
  T* allocate(size_t count) {
    return reinterpret_cast<T*>(
        memory_.emplace_back(device_.allocate(sizeof(T) * count, compute::Lifetime::kSequence)).get());
  }
  compute::Rows allocate_rows(int count, int width) {
    return {allocate<float>(static_cast<size_t>(count) * width), count, width};
  }
  template <class T>
  const T* put(const std::vector<T>& values) {
    T* copy = allocate<T>(values.size());
    device_.upload(copy, values.data(), sizeof(T) * values.size());
    return copy;
  }
  /// The first window is never cut shorter than another.
  compute::PatchWindows put_windows(const std::vector<int>& bounds) {
    return {put(bounds), static_cast<int>(bounds.size()) - 1, bounds[1]};
  }

  const Vit& vit_;
  const VitStyle& style_;
  compute::Device& device_;
  std::vector<compute::Buffer> memory_;
  int picture_width_;
  const uint8_t* rgb_;
  const compute::PatchCell* cells_ = nullptr;
  const compute::TableSample* samples_ = nullptr;
  const int* merge_sources_ = nullptr;
  compute::PatchWindows whole_{}, windows_{};
  compute::AxialRope rope_;
  compute::Rows residual_, result_;
  const std::byte* segment_ = nullptr;  ///< The one whose program is running.
};

std::vector<float> Vit::encode(const TowerDevice& on, const image::Picture& picture) const {
  Encoding encoding(*this, on.device, picture);
  stream_segments(on, segments_, [&](int index, const std::byte* segment) { encoding.run_segment(index, segment); });
  return encoding.download();
}

}  // namespace moraine::models
