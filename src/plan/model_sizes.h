#pragma once

#include <cstdint>
#include <vector>

namespace moraine::plan {

/// What one layer takes, or several together.
struct LayerSizes {
  uint64_t dense_bytes = 0;
  uint64_t page_bytes = 0;       ///< Its part of a KV page.
  uint64_t recurrent_bytes = 0;  ///< Of one sequence.
  uint64_t expert_bytes = 0;     ///< Of all its routed experts.
  uint64_t selected_bytes = 0;   ///< Of the experts that one token selects.
  uint64_t products = 0;         ///< The weights that one token is multiplied by.
  bool joined = false;           ///< It reads the previous layer's KV cache or selection, so it shares its device.

  LayerSizes& operator+=(const LayerSizes& more) {
    for (const auto field : {&LayerSizes::dense_bytes, &LayerSizes::page_bytes, &LayerSizes::recurrent_bytes,
                             &LayerSizes::expert_bytes, &LayerSizes::selected_bytes, &LayerSizes::products})
      this->*field += more.*field;
    return *this;
  }
};

/// All that a plan needs to know of a model.
struct ModelSizes {
  std::vector<LayerSizes> layers;
  LayerSizes head;  ///< It goes with the last layer.
  int width = 0;
  int extra_width = 0;  ///< What else a row carries from layer to layer, such as further residual streams.
  int vocabulary = 0;
  int context = 0;                 ///< The length that it was trained for.
  uint64_t host_bytes = 0;         ///< In RAM wherever the model runs, such as its embeddings.
  uint64_t resting_bytes = 0;      ///< Those of `head.dense_bytes` that only drafting reads.
  uint64_t row_bytes = 0;          ///< A prefill row's scratch memory, for devices that have not rehearsed.
  uint64_t least_cache_bytes = 0;  ///< One expert of each size.
  uint64_t exchange_bytes = 0;     ///< The host's buffers for sharing experts with one GPU.
  uint64_t embedding_bytes = 0;    ///< Those of `host_bytes` that only the first layer and a draft head need.
  uint64_t tower_bytes = 0;        ///< Those of `host_bytes` for images, which no worker holds.
  bool embeds = false;             ///< Whether its head yields an embedding instead of logits.

  int row_width() const { return width + extra_width; }
  /// Of a row that the head yields.
  int output_width() const { return embeds ? width : vocabulary; }
  int layer_count() const { return static_cast<int>(layers.size()); }

  /// Of `count` layers, and of the head if they end with the last one.
  LayerSizes sum(int first, int count) const {
    LayerSizes sizes = first + count == layer_count() ? head : LayerSizes{};
    for (int layer = first; layer < first + count; ++layer) sizes += layers[layer];
    return sizes;
  }
  LayerSizes total() const { return sum(0, layer_count()); }
};

}  // namespace moraine::plan
