#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/device.h"
#include "experts/store.h"
#include "gguf/reader.h"
#include "models/architecture.h"
#include "models/layout.h"

namespace moraine::models {

/// A model's dense weights on its devices, and the programs that it runs there. It holds no state of any sequence.
class Model {
 public:
  /// Checks the whole header and reads no weights. Throws `Error` for a model that we cannot run exactly.
  /// `drafter` is a file with a draft head to load too. It may be `file`.
  static Layout describe(const gguf::Reader& file, compute::KvType kv_type, const gguf::Reader* drafter = nullptr);

  Model(const gguf::Reader& file, compute::KvType kv_type, const gguf::Reader* drafter,
        std::span<const DeviceLayers> device_map, const Loader::OnRead& on_read);
  ~Model();

  /// Those of the layout, with their routers' addresses.
  std::span<const experts::Layer> expert_layers() const { return expert_layers_; }

  /// Writes a token's first residual row to host memory.
  void embed(int token, std::span<float> row) const;
  /// Likewise for a row from a vision tower.
  void embed(const float* image_row, std::span<float> row) const;
  bool hides_image_tokens() const { return architecture_->hides_image_tokens(); }
  /// Must precede each pass through the layers.
  void announce(Layers layers, const Announcement& tokens) const;
  /// Must precede each `draft`.
  void announce_draft(std::span<const Recent> rows) const;

  // For a device's programs.

  /// Takes `residual` through the device's layers. Only its last `wanted_rows` need to come out right. See `Pass` for
  /// the last two.
  void run_layers(compute::Device& device, experts::Store& store, Layers layers, const compute::Batch& batch,
                  compute::Rows residual, int wanted_rows, std::span<const Snapshot> snapshots = {},
                  std::span<const SequenceRows> sequences = {}) const;
  /// `copy` is a `compute::Target::copy`, and needs `can_copy_logits`. An embedding model's head is its final norm.
  void run_head(compute::Device& device, experts::Store& store, compute::Rows residual, compute::Rows logits,
                float* copy = nullptr) const;
  bool can_copy_logits() const { return !quant::is_float(head_.type) && scales_.logit_cap == 0 && banned_.empty(); }
  /// The draft head's logits, for rows that lie beyond their sequences' ends. Narrow rows get the first tokens'.
  void draft(compute::Device& device, experts::Store& store, const compute::Batch& batch, compute::Rows logits) const;
  /// Moves recurrent state past the rows of the last step that `batch` keeps.
  void commit(compute::Device& device, Layers layers, const compute::Batch& batch) const;

 private:
  Model(Loader&& loader, const gguf::Reader* drafter) : Model(loader, drafter) {}
  Model(Loader& loader, const gguf::Reader* drafter);

  void load_draft_head(Loader& loader, const gguf::Reader& drafter);
  bool leads_to_draft_head(Layers layers) const { return draft_head_ && layers.first + layers.count == layer_count_; }

  std::unique_ptr<Architecture> architecture_;
  Scales scales_;
  int layer_count_;
  bool embeds_;
  compute::Matrix head_;       ///< Empty in an embedding model.
  compute::Matrix embedding_;  ///< In host memory: a step reads a few rows, which is not worth a device's room.
  std::unique_ptr<DraftHead> draft_head_;  ///< May be null.
  compute::Matrix draft_output_;
  std::span<const int> banned_;  ///< Tokens that the file forbids the model to say.
  std::vector<experts::Layer> expert_layers_;
  std::vector<compute::Buffer> memory_;
};

}  // namespace moraine::models
