#pragma once

// What the conversions of vision towers share. They write llama.cpp's mmproj files.

#include <functional>
#include <string>
#include <string_view>

#include "hub/config.h"
#include "hub/mapping.h"

namespace moraine::hub {

/// Maps a tower's tensors from the names of `transformers`. Names lack `.weight` and `.bias`.
class TowerMapping {
 public:
  /// Sets the keys that every tower has. `settings` has the tower's under `vision.`, and its image processor's under
  /// `processor.`.
  TowerMapping(Mapping& whole, const Config& settings, std::string_view projector, std::string_view activation);

  /// With its bias, if it has one.
  void linear(const std::string& name, const std::string& source, uint64_t in, uint64_t out);
  void norm(const std::string& name, const std::string& source);
  /// Adds up those of the `frames` that are wanted. In the checkpoint a frame has `run` values in a row.
  void patch_embedding(const std::string& name, const std::string& source, uint64_t frames, uint64_t run,
                       std::initializer_list<uint64_t> wanted);
  /// A square table.
  void positions(const std::string& source, uint32_t side);

  /// What a checkpoint calls the parts of a block.
  struct BlockNames {
    std::string first_norm, attention_out, second_norm, up, down;
  };
  /// Maps each block under `source`, and has `qkv` map its queries, keys and values, given its two prefixes.
  void blocks(const std::string& source, const BlockNames& names,
              const std::function<void(const std::string& to, const std::string& from)>& qkv);

  Mapping& mapping;
  const Config& config;
  const uint32_t width;
  const uint32_t heads;
  const uint32_t patch;
  const uint32_t text_width;
};

}  // namespace moraine::hub
