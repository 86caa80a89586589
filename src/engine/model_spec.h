#pragma once

#include <memory>

#include "base/error.h"
#include "engine/drafting/settings.h"
#include "engine/prompt_image.h"
#include "gguf/reader.h"
#include "models/layout.h"
#include "placement/planning.h"

namespace moraine::engine {

/// What an engine is to load, from headers alone: a model, and perhaps a draft head and a vision tower.
class ModelSpec {
 public:
  /// Unless the settings name its file, the head is the first that fits of the model's own and those in files near it.
  /// Throws `Error` if the model cannot run, or if a head was asked for and none fits. `model` must outlive it.
  ModelSpec(const gguf::Reader& model, compute::KvType kv_type, const drafting::Settings& draft, Mmproj mmproj = {});

  const models::Layout& layout() const { return layout_; }
  /// The file that has it, which may be the model's. Null without a head.
  const gguf::Reader* head() const { return head_; }
  /// Both are null without a tower.
  const gguf::Reader* mmproj() const { return mmproj_.file.get(); }
  std::shared_ptr<const ImageTokens> image_tokens() const { return mmproj_.tokens; }

  /// Throws `Error` if a plan for `layout()` leaves the head out of reach of the layers that it reads. It also does if
  /// nobody asked for the head, and the memory that it takes from the model costs too much speed.
  void approve(const placement::Planned& planned, const plan::Limits& limits, std::optional<int> context) const;

  /// Returns `plan(layout())`. If that throws `Error`, it gives up a head that nobody asked for and tries again.
  template <class Plan>
  auto fit(Plan plan) {
    try {
      return plan(layout_);
    } catch (const Error& error) {
      if (head_ == nullptr || needs_head_) throw;
      drop_head(error);
    }
    return plan(layout_);
  }

 private:
  models::Layout describe(const gguf::Reader* head) const;
  void take_head(const std::filesystem::path& path);
  void drop_head(const Error& cause);

  const gguf::Reader& model_;
  compute::KvType kv_type_;
  bool needs_head_;
  bool weighs_head_;
  Mmproj mmproj_;
  models::Layout without_head_;
  models::Layout layout_;
  std::unique_ptr<const gguf::Reader> other_file_;
  const gguf::Reader* head_ = nullptr;
};

}  // namespace moraine::engine
