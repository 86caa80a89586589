#pragma once

#include <memory>
#include <optional>

#include "base/progress.h"
#include "engine/blueprint.h"
#include "engine/drafting/verifier.h"
#include "engine/evaluator.h"
#include "engine/sequence.h"
#include "experts/site.h"
#include "gguf/reader.h"
#include "models/model.h"

namespace moraine::engine {

struct Settings {
  experts::SiteSettings site;
  std::optional<int> context;  ///< Unset takes the length that the model was trained for, or as much as fits.
  compute::KvType kv_type = compute::KvType::F16;
  std::optional<int> prompt_chunk;  ///< Is rounded up to the grid. Unset leaves it to the plan.
  drafting::Settings draft{};
};

/// A model that is loaded and ready. One thread at a time may use it. See generate.h for the usual way to.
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
  FileWatch& files() { return files_; }

  const Blueprint& blueprint() const { return blueprint_; }
  const models::Layout& layout() const { return blueprint_.layout(); }
  const experts::Site& site() const { return *site_; }
  bool has_gpu() const { return !site_->gpu_name().empty(); }
  /// The longest that a sequence can be.
  int context() const { return site_->plan().context; }

 private:
  Blueprint blueprint_;
  std::unique_ptr<experts::Site> site_;
  StateSizes state_sizes_;
  FileWatch files_;
  models::Model model_;
  Evaluator evaluator_;
  drafting::Verifier verifier_;
};

}  // namespace moraine::engine
