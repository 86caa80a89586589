#include "engine/image_encoder.h"

#include <algorithm>

#include "base/log.h"
#include "base/stopwatch.h"
#include "compute/device_full.h"

namespace moraine::engine {
namespace {

compute::Gpu* first_gpu(const placement::Placement& placement) {
  for (const placement::Stage& stage : placement.stages()) {
    if (stage.gpu() != nullptr) return stage.gpu();
  }
  return nullptr;
}

}  // namespace

ImageEncoder::ImageEncoder(const gguf::Reader& model, const gguf::Reader& mmproj, placement::Placement& placement)
    : cpu_(placement.cpu()), gpu_(first_gpu(placement)), tower_(models::Tower::load(model, mmproj, gpu_)) {}

ImageRows ImageEncoder::find(const image::Image& image) {
  const auto found = std::ranges::find(kept_, image.digest(), &Kept::digest);
  if (found == kept_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, found);
  return found->rows;
}

ImageRows ImageEncoder::encode(const image::Image& image, const std::function<bool()>& make_room) {
  const image::Picture picture = image.decode();
  const Stopwatch stopwatch;
  auto rows = std::make_shared<const std::vector<float>>(run_tower(picture, make_room));
  log::debug("Encoded an image of {} x {} pixels in {:.0f} ms.", picture.width, picture.height,
             1e3 * stopwatch.seconds());
  ++encoded_;

  uint64_t bytes = 0;
  kept_.remove_if([&](const Kept& kept) { return (bytes += sizeof(float) * kept.rows->size()) > kKeptBytes; });
  kept_.push_front({image.digest(), rows});
  return rows;
}

std::vector<float> ImageEncoder::run_tower(const image::Picture& picture,
                                           const std::function<bool()>& make_room) const {
  while (gpu_ != nullptr) {
    try {
      return tower_->encode({*gpu_, gpu_}, picture);
    } catch (const compute::DeviceFull&) {
      if (make_room()) continue;
      log::info("The GPU has no room for an image of {} x {} pixels, so the CPU encodes it. A lower --ctx leaves more.",
                picture.width, picture.height);
      break;
    }
  }
  return tower_->encode({cpu_}, picture);
}

}  // namespace moraine::engine
