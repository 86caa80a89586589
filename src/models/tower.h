#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "gguf/reader.h"
#include "image/picture.h"

namespace moraine::compute {
class Device;
class Gpu;
}  // namespace moraine::compute

namespace moraine::models {

class TowerLoader;

/// What stands for an image in a prompt.
struct Expansion {
  std::vector<int> tokens;  ///< Each `Tower::row_token` among them gets a row in the place of its embedding.
  int rope_columns = 0;     ///< See `compute::ImageSpan::columns`.
};

/// Where a tower encodes.
struct TowerDevice {
  compute::Device& device;
  compute::Gpu* gpu = nullptr;  ///< The device, if it is one.
};

/// A vision tower with its preprocessing and its projector. Its weights lie in RAM, and it has no other state.
class Tower {
 public:
  /// Checks the whole header and reads no weights, so the result cannot encode. Throws `Error` unless `mmproj` has a
  /// tower that we run exactly and that fits the model.
  static std::unique_ptr<const Tower> describe(const gguf::Reader& model, const gguf::Reader& mmproj);
  /// `gpu` may be null. Otherwise the weights are pinned for it, as far as its driver allows.
  static std::unique_ptr<const Tower> load(const gguf::Reader& model, const gguf::Reader& mmproj, compute::Gpu* gpu);
  virtual ~Tower() = default;

  /// The token that the chat template writes for an image.
  std::string_view placeholder() const { return placeholder_; }
  int row_token() const { return row_token_; }
  /// Of the weights.
  uint64_t bytes() const { return bytes_; }

  /// Throws `Error` for a size that the tower cannot take.
  virtual Expansion expand(int width, int height) const = 0;
  /// The rows for the expansion's row tokens. Throws `compute::DeviceFull`.
  virtual std::vector<float> encode(const TowerDevice& on, const image::Picture& picture) const = 0;

 protected:
  Tower(const TowerLoader& loader, std::string_view placeholder);

 private:
  static std::unique_ptr<const Tower> build(TowerLoader&& loader);

  std::string_view placeholder_;
  int row_token_;
  uint64_t bytes_ = 0;
};

struct KnownTower {
  std::string_view architecture;  ///< The text model's.
  std::string_view projector;     ///< As `clip.projector_type` has it.
  std::unique_ptr<Tower> (*load)(TowerLoader&);
};

template <class Own>
std::unique_ptr<Tower> make_tower(TowerLoader& loader) {
  return std::make_unique<Own>(loader);
}

/// What `towers()` returns in each family's tower.cpp. See cmake/families.cmake.
std::vector<KnownTower> all_towers();

}  // namespace moraine::models
