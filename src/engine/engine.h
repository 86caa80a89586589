#pragma once

#include <memory>
#include <optional>

#include "base/progress.h"
#include "engine/drafting/verifier.h"
#include "engine/evaluator.h"
#include "engine/image_encoder.h"
#include "engine/model_spec.h"
#include "engine/sequence.h"
#include "gguf/reader.h"
#include "models/model.h"
#include "placement/placement.h"

namespace moraine::engine {

struct Settings {
  placement::Settings placement;
  std::optional<int> context;  ///< Unset takes the length that the model was trained for, or as much as fits.
  compute::KvType kv_type = compute::KvType::F16;
  std::optional<int> prompt_chunk;  ///< Is rounded up to the grid. Unset leaves it to the plan.
  drafting::Settings draft{};
  Mmproj mmproj{};  ///< Without one, the model takes no images.
};

/// A model that is loaded and ready. One thread at a time may use it. A `Scheduler` runs jobs on it.
class Engine {
 public:
  /// `file` must outlive the engine. `progress` counts the bytes of dense weights and experts together.
  Engine(const gguf::Reader& file, const Settings& settings, const Progress& progress = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// An empty sequence, which must not outlive the engine. An empty `allocate` asks the devices.
  Sequence new_sequence(Allocator allocate = {});
  /// Asks the devices.
  Allocator allocator();
  const StateSizes& state_sizes() const { return state_sizes_; }
  Evaluator& evaluator() { return evaluator_; }
  drafting::Verifier& verifier() { return verifier_; }
  /// Null without a vision tower.
  ImageEncoder* image_encoder() { return image_encoder_.get(); }
  FileWatch& files() { return files_; }

  const ModelSpec& spec() const { return spec_; }
  const models::Layout& layout() const { return spec_.layout(); }
  const placement::Placement& placement() const { return *placement_; }
  bool has_gpu() const { return !placement_->gpu_name().empty(); }
  /// The longest that a sequence can be.
  int context() const { return placement_->plan().context; }

 private:
  ModelSpec spec_;
  std::unique_ptr<placement::Placement> placement_;
  StateSizes state_sizes_;
  FileWatch files_;
  models::Model model_;
  Evaluator evaluator_;
  drafting::Verifier verifier_;
  std::unique_ptr<ImageEncoder> image_encoder_;
};

}  // namespace moraine::engine
