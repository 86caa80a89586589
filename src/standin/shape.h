#pragma once

#include <cstdint>
#include <string_view>

#include "standin/standin.h"

namespace moraine::standin {

/// A model's architecture and sizes. Those of a part that it lacks are 0.
struct Shape {
  std::string_view architecture;
  uint32_t context;
  float rope_base;
  uint32_t vocabulary;
  uint32_t layers;
  uint32_t width;
  uint32_t feed_forward;
  struct Attention {
    uint32_t heads, kv_heads, head;
  } attention;
  struct Experts {
    uint32_t count, used, width;
  } experts{};
  struct DeltaNet {
    uint32_t key_heads, value_heads, head;
  } delta_net{};
  uint32_t window = 0;
  struct Indexer {
    uint32_t heads, head, top_k;
    uint32_t candidate_blocks = 0, candidate_block = 0;
  } indexer{};
  /// Of hashed n-grams. Each head has a prime number of rows, above `head_rows`.
  struct Table {
    uint32_t heads_per_ngram, width, head_rows;
  } table{};
  uint32_t stream_rank = 0;  ///< Of the gates through which Flash-Next reads its streams.
  /// DeepSeek's own.
  struct Latent {
    uint32_t query_rank, rotated, output_groups, output_rank;
  } latent{};
  float clamp = 0;  ///< Of the experts' activations.

  bool has_experts() const { return experts.count > 0; }
  /// A hybrid also has gated attention and a shared expert.
  bool is_hybrid() const { return delta_net.head > 0; }
};

/// From the recipe's name, size and layers. Throws `UsageError` if there is no such shape.
Shape shape_of(const Recipe& recipe);

/// With any shape, in the place of the recipe's own.
std::filesystem::path write(const Shape& shape, const Recipe& recipe, const std::filesystem::path& path,
                            const Progress& progress = {});

}  // namespace moraine::standin
