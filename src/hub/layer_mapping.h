#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hub/config.h"
#include "hub/mapping.h"

namespace moraine::hub {

/// The sizes that every architecture has.
struct Sizes {
  uint64_t width;
  uint64_t heads;
  uint64_t kv_heads;
  uint64_t head;

  explicit Sizes(const Config& config);
};

/// How a checkpoint stores the weights of its RMS norms.
enum class Norms { kPlain, kOffsetFromOne };

/// Maps the tensors of one layer from the names of `transformers` to those of llama.cpp.
class LayerMapping {
 public:
  LayerMapping(Mapping& whole, const Config& settings, uint32_t layer, Norms norms);

  /// One tensor. The names lack the layer's prefix and `.weight`.
  TensorRecipe& copy(const std::string& name, const std::string& source, const std::vector<uint64_t>& dims);
  void norm(const std::string& name, const std::string& source, uint64_t size);

  /// The norms before the mixer and after it.
  void norms(const std::string& second_name);
  /// The four matrices. `gated` doubles the rows of Q.
  void attention(bool gated = false);
  void attention_biases();
  void head_norms();
  /// Reorders the rows of Q and K so that RoPE pairs neighbours, as llama.cpp expects of some architectures.
  void interleaved_attention();
  void values_and_output();
  void feed_forward();
  /// A gate, an up and a down matrix.
  void gated_matrices(const std::string& suffix, const std::string& source, uint64_t inner);
  /// The router, and experts that are stored fused or one by one.
  void experts();
  void fused_experts(const std::string& gate_and_up, const std::string& down, uint64_t inner);

  Mapping& mapping;
  const Config& config;
  const Sizes sizes;
  const std::string to;    ///< The prefix of the layer's tensors in the GGUF file.
  const std::string from;  ///< Their prefix in the checkpoint.

 private:
  void interleave_heads(const std::string& name, const std::string& source, uint64_t heads);

  Norms norms_;
};

inline float plus_one(float value) { return value + 1; }

}  // namespace moraine::hub
