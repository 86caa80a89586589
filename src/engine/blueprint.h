#pragma once

#include <memory>

#include "base/error.h"
#include "engine/drafting/settings.h"
#include "gguf/reader.h"
#include "models/layout.h"

namespace moraine::engine {

/// What an engine is to load, from headers alone: a model, and perhaps a head that drafts for it.
class Blueprint {
 public:
  /// Unless the settings name its file, the head is the first that fits of the model's own and those in files near it.
  /// Throws `Error` if the model cannot run, or if a head was asked for and none fits. `model` must outlive it.
  Blueprint(const gguf::Reader& model, compute::KvType kv_type, const drafting::Settings& draft);

  const models::Layout& layout() const { return layout_; }
  /// The file that has it, which may be the model's. Null without a head.
  const gguf::Reader* head() const { return head_; }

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
  void take_head(const std::filesystem::path& path);
  void drop_head(const Error& cause);

  const gguf::Reader& model_;
  compute::KvType kv_type_;
  bool needs_head_;
  models::Layout layout_;
  std::unique_ptr<const gguf::Reader> other_file_;
  const gguf::Reader* head_ = nullptr;
};

/// Throws `Error` unless the layers whose inputs a draft head takes are on its device.
void require_taps_at_hand(const models::Layout& layout, const plan::Plan& plan);

}  // namespace moraine::engine
