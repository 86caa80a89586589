#pragma once

#include <cstring>

#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/segments.h"
#include "compute/cpu/kernels/tile_product.h"

namespace moraine::compute::cpu {

/// Walks over a tile of quantised weights segment by segment. The rows are read side by side, which no hardware
/// prefetcher follows, so the rows that come next are prefetched meanwhile, in the order of their addresses.
template <class Simd, bool kHasTiles = false>
class QuantisedProduct {
 public:
  explicit QuantisedProduct(const Product& product)
      : product_(product), groups_(product.weights.in / quant::kGroupValues) {
    quant::dispatch(product.weights.type, [&]<class Format>(Format) {
      using Loops = FormatKernels<Simd, Format>;
      format_ = {Loops::multiply, Loops::unpack, add_segment<Simd, typename Loops::Sums>, Loops::kBias,
                 quant::kSegmentBytes<Format>};
      if constexpr (kHasTiles && Loops::Sums::kIsWhole)
        format_.add_segment = add_segment_by_tiles<Simd, typename Loops::Sums>;
    });
  }

  void run() {
    if (product_.count == 1) {
      for (int row = 0; row < product_.weights.out; row += kLanes) multiply_one(row);
    } else {
      for (int row = 0; row < product_.weights.out; row += 2 * kLanes) multiply_many(row);
    }
  }

 private:
  static constexpr int kLanes = Simd::kLanes;
  static constexpr size_t kLeastPrefetchDistance = 16384;  ///< Covers RAM's latency where rows are short.
  static constexpr int kInputsPerUnpacking = 3;  ///< Multiplying a segment with so many takes as long as unpacking it.

  struct FormatLoops {
    decltype(&FormatKernels<Simd, quant::Q8_0>::multiply) multiply;
    void (*unpack)(const Segment&, ReadyGroup<Simd>*);
    void (*add_segment)(const ReadyGroup<Simd>*, int, int, int, const Product&, int, Prefetcher);
    int bias;
    int segment_bytes;
  };

  void multiply_one(int row) {
    const Input& input = product_.inputs[0];
    auto total = Simd::splat(0);
    for (int group = 0; group < groups_; group += quant::kSegmentGroups) {
      total += format_.multiply(segment(row, group, prefetcher(row, group, kLanes)), from_group(input, group));
    }
    Simd::store(product_.sums + row, total);
  }

  /// Unpacks each segment once for all inputs. Unpacking and multiplying share the prefetches as they share the time.
  void multiply_many(int row) {
    const int bytes = 2 * kLanes * format_.segment_bytes;
    const int even_stride = bytes / (quant::kSegmentGroups * (product_.count + kInputsPerUnpacking));
    const int adding_stride = even_stride < kLineBytes ? even_stride : kLineBytes;
    const int unpacking_bytes = bytes - adding_stride * quant::kSegmentGroups * product_.count;
    const int unpacking_stride = ceil_div(unpacking_bytes * kLineBytes, bytes);
    ReadyGroup<Simd> ready[2 * quant::kSegmentGroups];
    for (int group = 0; group < groups_; group += quant::kSegmentGroups) {
      const Prefetcher whole = prefetcher(row, group, 2 * kLanes);
      const auto part = [&](int first_byte, int stride) {
        return whole.stride == 0 ? whole : Prefetcher{whole.next + first_byte, stride};
      };
      for (int vector = 0; vector < 2; ++vector) {
        format_.unpack(segment(row + vector * kLanes, group, part(vector * unpacking_bytes / 2, unpacking_stride)),
                       ready + vector);
      }
      format_.add_segment(ready, format_.bias, group, groups_from(group), product_, row,
                          part(unpacking_bytes, adding_stride));
    }
  }

  int groups_from(int group) const {
    return groups_ - group < quant::kSegmentGroups ? groups_ - group : quant::kSegmentGroups;
  }

  size_t offset_of(int group) const {
    return static_cast<size_t>(group) / quant::kSegmentGroups * format_.segment_bytes;
  }

  /// What to prefetch during one segment of so many `rows`. It stands still once nothing is left.
  Prefetcher prefetcher(int row, int group, int rows) const {
    const size_t band = rows * product_.row_bytes;
    const size_t first = row * product_.row_bytes + (band > kLeastPrefetchDistance ? band : kLeastPrefetchDistance) +
                         rows * offset_of(group);
    const size_t end = (product_.weights.out + product_.rows_ahead) * product_.row_bytes;
    if (first < end) return {product_.weights.data + first, kLineBytes};
    if (product_.next_matrix != nullptr) return {product_.next_matrix + (first - end), kLineBytes};
    return {padded_, 0};
  }

  Segment segment(int row, int group, Prefetcher ahead) {
    const Matrix& weights = product_.weights;
    const size_t stride = product_.row_bytes;
    const size_t offset = offset_of(group);
    const int groups = groups_from(group);
    if (row + kLanes > weights.out) {
      const int bytes = format_.segment_bytes * groups / quant::kSegmentGroups;
      std::memset(padded_, 0, sizeof(padded_));
      for (int i = row; i < weights.out; ++i) {
        std::memcpy(padded_ + (i - row) * Segment::kMaxBytes, weights.data + i * stride + offset, bytes);
      }
      return {padded_, Segment::kMaxBytes, groups, ahead};
    }
    return {weights.data + row * stride + offset, stride, groups, ahead};
  }

  const Product& product_;
  int groups_;
  FormatLoops format_{};
  std::byte padded_[kLanes * Segment::kMaxBytes + 64];  ///< For the rows that fill no vector.
};

}  // namespace moraine::compute::cpu
