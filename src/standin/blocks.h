#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "standin/layout.h"

/// Keys and tensors that several models have.
namespace moraine::standin {

inline constexpr uint32_t kConvolutionTaps = 4;
inline constexpr uint32_t kStreams = 4;

/// Beside an embedding of this deviation the weak branches hardly count, so routing is the same at any depth. Still
/// weaker branches would need block scales that half precision cannot hold.
inline constexpr float kLoudEmbedding = 4;

inline constexpr const char* kChatMl =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

bool is_recurrent(const Shape& shape, uint32_t layer);
void add_hybrid_keys(Layout& layout);
void add_indexer_keys(Layout& layout);
void add_hyper_connection_keys(Layout& layout);
/// `part` is the block's name.
void add_hyper_connection(Layout& layout, const std::string& part);

/// `has_head_norms` adds RMS norms of the queries and keys.
void add_attention(Layout& layout, bool has_head_norms = true);
void add_attention_biases(Layout& layout);
void add_delta_net(Layout& layout);
/// With the router.
void add_routed_experts(Layout& layout);
/// Likewise, and a hybrid's shared expert.
void add_experts(Layout& layout);
void add_feed_forward(Layout& layout, const std::string& suffix, uint32_t inner, float gain);

/// Two matrices that read the same input, or in a merged layout one with the name `both`.
struct MatrixPart {
  std::string name;
  uint32_t count;
};
void add_pair(Layout& layout, const std::string& both, const MatrixPart& first, const MatrixPart& second, uint32_t in,
              float gain = 1);

/// The table and the keys of its hash. Each of `layers` has `ngram` of the multipliers.
void add_ngram_table(Layout& layout, const std::vector<int32_t>& layers, uint32_t ngram,
                     const std::vector<uint64_t>& multipliers, uint64_t row_multiple);

gguf::Metadata chat_ml_vocabulary(uint32_t size);

/// A whole file of plain or hybrid decoder layers, with a ChatML vocabulary.
void lay_out_decoder(Layout& layout, bool has_head_norms);

}  // namespace moraine::standin
