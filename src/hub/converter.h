#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "hub/layer_mapping.h"

namespace moraine::hub {

// Parts that several converters have.

/// RoPE on the whole of each head.
void map_full_rope(const Config& config, Mapping& mapping);
/// RoPE on the start of each head. `usual_share` stands in for a missing `partial_rotary_factor`.
void map_partial_rope(const Config& config, Mapping& mapping, double usual_share);
void map_expert_counts(const Config& config, Mapping& mapping);
void map_output_norm(const Config& config, Mapping& mapping);

/// How one type of checkpoint becomes a GGUF file, beyond the keys and tensors that all types have.
struct Converter {
  std::string_view model_type;  ///< As `config.json` has it.
  std::string_view gguf_name;
  Norms norms;
  void (*own_keys)(const Config&, Mapping&);  ///< May be null.
  void (*layer)(const Config&, LayerMapping&, uint32_t index);
  void (*output)(const Config&, Mapping&) = map_output_norm;  ///< What comes before the last matrix.
  /// Maps a kind of RoPE scaling that only this type has. Returns false if the checkpoint has another kind.
  bool (*own_rope)(const Config&, Mapping&, double base) = nullptr;
  void (*tower)(const Config&, Mapping&) = nullptr;  ///< Maps its vision tower, for a file of its own.
};

/// What `converters()` returns in each family's convert.cpp. See cmake/families.cmake.
std::vector<Converter> all_converters();

}  // namespace moraine::hub
