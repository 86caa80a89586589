#pragma once

#include <string>
#include <string_view>

#include "gguf/metadata.h"
#include "gguf/pooling.h"

namespace moraine::models {

/// Limits far above any published model, which keep every product of sizes within an `int`.
inline constexpr int kMaxWidth = 1 << 20;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxHeadSize = 1024;
inline constexpr int kMaxWindow = 1 << 24;

/// Refuses the model because `origin`, a key or a tensor, asks for `feature`.
[[noreturn]] void refuse_feature(std::string_view origin, std::string_view feature);

/// A model's own metadata keys, those that begin with its architecture's name. Bad values are refused by name.
class Keys {
 public:
  explicit Keys(const gguf::Metadata& metadata)
      : metadata_(metadata), architecture_(metadata.get<std::string>("general.architecture")) {}

  const std::string& architecture() const { return architecture_; }
  /// With the prefix, for messages.
  std::string name(std::string_view key) const { return architecture_ + '.' + std::string(key); }
  bool has(std::string_view key) const { return metadata_.contains(name(key)); }

  bool is_list(std::string_view key) const;

  template <class T>
  T get(std::string_view key, T fallback) const {
    return metadata_.get<T>(name(key), std::move(fallback));
  }

  /// A whole number from 1 to `most`. A list by layer serves too, if all the layers that have such a size agree.
  int size(std::string_view key, int most) const;
  int size(std::string_view key, int most, int fallback) const { return has(key) ? size(key, most) : fallback; }
  /// Likewise, but a list gives each layer its own.
  int size_in_layer(std::string_view key, int layer, int most) const;
  /// A finite number above 0.
  float positive(std::string_view key) const;
  float positive(std::string_view key, float fallback) const { return has(key) ? positive(key) : fallback; }
  /// From a list with an entry for each layer.
  bool flag_of_layer(std::string_view key, int layer) const;
  /// Likewise, a whole number from 0 to `most`.
  int size_of_layer(std::string_view key, int layer, int most) const;

  /// Whether this is an embedding model: its result is the last token's row after the final norm, and no logits.
  bool pools_last_token() const { return get("pooling_type", int64_t{0}) == gguf::kLastTokenPooling; }

  void require_multiple(std::string_view key, int value, int step) const;
  [[noreturn]] void refuse(std::string_view key, std::string_view feature) const { refuse_feature(name(key), feature); }

 private:
  int64_t common_size(std::string_view key) const;

  const gguf::Metadata& metadata_;
  std::string architecture_;
};

}  // namespace moraine::models
