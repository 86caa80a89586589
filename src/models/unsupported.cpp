#include "models/unsupported.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "base/printable.h"
#include "models/keys.h"

namespace moraine::models {
namespace {

void refuse_rotated_weights(const gguf::Metadata& metadata) {
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with("prism.hadamard.")) refuse_feature(printable(key), "a Hadamard rotation of its activations");
  }
}

void refuse_other_tasks(const Keys& keys) {
  if (keys.get("pooling_type", int64_t{0}) > 0 && !keys.pools_last_token())
    keys.refuse("pooling_type", "pooling other than of the last token");
  if (keys.get("classifier.pooling_type", int64_t{0}) > 0) keys.refuse("classifier.pooling_type", "a classifier");
  for (const char* key : {"classifier.output_labels", "decision.labels"}) {
    if (keys.has(key)) keys.refuse(key, "a classifier");
  }
  if (keys.get("classifier_free_guidance", false)) keys.refuse("classifier_free_guidance", "classifier-free guidance");
  if (!keys.get("attention.causal", true)) keys.refuse("attention.causal", "attention to later tokens");
}

void refuse_other_routing(const Keys& keys) {
  if (keys.get("expert_group_count", 0) > 1) keys.refuse("expert_group_count", "routing by groups of experts");
  if (keys.has("expert_count") && !keys.get("norm_top_k_prob", true))
    keys.refuse("norm_top_k_prob", "expert weights that do not sum to 1");
}

/// M-RoPE deals a head's pairs to three axes in turn, each up to its section's size. For text these axes all hold the
/// position, which is plain RoPE. A pair that is left over goes to a fourth axis, and would not rotate.
void refuse_other_rope(const Keys& keys) {
  if (keys.get("rope.scaling.attn_factor", 1.0F) != 1) keys.refuse("rope.scaling.attn_factor", "a gain on RoPE");
  constexpr std::string_view kSections = "rope.dimension_sections";
  if (!keys.has(kSections)) return;
  std::vector<int> sizes =
      keys.is_list(kSections) ? keys.get(kSections, std::vector<int>()) : std::vector(4, keys.get(kSections, 0));
  sizes.resize(4);
  const int64_t pairs = std::min<int64_t>(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}), kMaxHeadSize);
  for (int pair = 0; pair < pairs; ++pair) {
    if (pair / 3 >= sizes[pair % 3]) keys.refuse(kSections, "M-RoPE with a fourth section");
  }
}

}  // namespace

void refuse_unsupported(const gguf::Reader& file) {
  const Keys keys(file.metadata());
  refuse_rotated_weights(file.metadata());
  refuse_other_tasks(keys);
  refuse_other_routing(keys);
  refuse_other_rope(keys);
  constexpr std::string_view kAddsEos = "tokenizer.ggml.add_eos_token";
  if (file.metadata().get(kAddsEos, false) && !keys.pools_last_token())
    refuse_feature(kAddsEos, "an end token after every prompt");
  // A head that is tied to the embedding would claim this tensor, and scale only the logits.
  if (file.find("token_embd.scale") != nullptr) refuse_feature("token_embd.scale", "a scale on its embedding");
}

}  // namespace moraine::models
