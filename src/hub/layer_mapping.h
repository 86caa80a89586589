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

/// Maps the blocks of one layer from the names of `transformers` to those of llama.cpp.
class LayerMapping {
 public:
  enum class Norms { kPlain, kOffsetFromOne };

  LayerMapping(Mapping& mapping, const Config& config, uint32_t layer, Norms norms);

  /// The norms before the mixer and after it.
  void norms(const std::string& second_name);
  /// The norms before and after each branch.
  void sandwich_norms();
  /// Reorders the rows of Q and K so that rotation pairs neighbours, as llama.cpp expects of Llama's family.
  void llama_attention();
  /// With norms on Q and K. `gated` doubles the rows of Q.
  void qwen_attention(bool gated);
  /// Llama's, with norms on Q and K and a gate on its output.
  void glimmer_attention();
  void indexer();
  /// The reads from several residual streams, which take the place of the norms.
  void stream_reads();
  /// What adds a token's n-gram rows to the streams.
  void ngram_injection();
  void delta_net();
  /// Qwen3.5's, whose value heads llama.cpp expects to go round the key heads.
  void tiled_delta_net();
  void feed_forward();
  void qwen_experts();
  void granite_experts();
  void shared_expert();

 private:
  Target& copy(const std::string& name, const std::string& source, const std::vector<uint64_t>& dims);
  void norm(const std::string& name, const std::string& source, uint64_t size);
  void interleave_heads(const std::string& name, const std::string& source, uint64_t heads);
  void values_and_output();
  void gated_matrices(const std::string& suffix, const std::string& source, uint64_t inner);
  void fused_experts(const std::string& gate_and_up, const std::string& down, uint64_t inner);

  Mapping& mapping_;
  const Config& config_;
  Sizes sizes_;
  Norms norms_;
  std::string to_;
  std::string from_;
};

/// One gated read from the residual streams. `to` and `from` are the prefixes of its tensors.
void map_stream_read(const Config& config, Mapping& mapping, const std::string& to, const std::string& from);

inline float plus_one(float value) { return value + 1; }

}  // namespace moraine::hub
