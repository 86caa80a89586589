#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "base/units.h"
#include "models/tower.h"
#include "placement/placement.h"

namespace moraine::engine {

/// An image's rows, one after another.
using ImageRows = std::shared_ptr<const std::vector<float>>;

/// Turns images into rows, on the first GPU of the plan if it has one. It keeps the latest rows, because a recurrent
/// model may resume from a checkpoint within an image that it has seen.
class ImageEncoder {
 public:
  /// What it keeps beside the very latest.
  static constexpr uint64_t kKeptBytes = 128 * kMiB;

  /// Loads the tower.
  ImageEncoder(const gguf::Reader& model, const gguf::Reader& mmproj, placement::Placement& placement);

  /// Null unless they are kept.
  ImageRows find(const image::Image& image);
  /// If the GPU is full, it tries again after `make_room`, and takes the CPU once that returns false. Throws `Error`
  /// for a damaged file.
  ImageRows encode(const image::Image& image, const std::function<bool()>& make_room);
  /// How many calls of `encode` have succeeded.
  uint64_t encoded() const { return encoded_; }

 private:
  struct Kept {
    std::array<uint64_t, 2> digest;
    ImageRows rows;
  };

  std::vector<float> run_tower(const image::Picture& picture, const std::function<bool()>& make_room) const;

  compute::Device& cpu_;
  compute::Gpu* gpu_;
  std::unique_ptr<const models::Tower> tower_;
  std::list<Kept> kept_;  ///< The latest used first.
  uint64_t encoded_ = 0;
};

}  // namespace moraine::engine
