#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor.h"
#include "standin/chain.h"
#include "standin/mix.h"
#include "standin/shape.h"

namespace moraine::standin {

/// A tensor and the distribution of its values.
struct Weights {
  gguf::Tensor tensor;
  float mean;
  float deviation;
};

/// All of a file but its random numbers. A family's `StandIn::lay_out` fills it in.
struct Layout {
  using Dims = std::vector<uint64_t>;

  /// Begins the file with the architecture's common keys, the embedding and the output matrix.
  void begin(gguf::Metadata vocabulary, float embedding_deviation = 1, float logit_scale = 1);
  /// `name` lacks the architecture.
  void key(std::string_view name, gguf::Value value);

  /// Calls `add` for each layer in turn. The tensors that it adds are named `blk.INDEX.*`.
  void for_each_layer(const std::function<void(uint32_t index)>& add);
  /// Of the mix's type. Its output is about `gain` times as large as its input.
  void matrix(const std::string& name, const Dims& dims, float gain = 1);
  /// Of the mix's type.
  void table(const std::string& name, const Dims& dims, float deviation);
  void norm(const std::string& name, uint32_t size, float mean = 1);
  /// `name` has its suffix.
  void floats(const std::string& name, const Dims& dims, float mean, float deviation);

  bool is_raw() const { return recipe.routing == Routing::kRaw; }
  /// Weak branches keep the embedding readable through all layers, which the chain needs.
  float branch_gain() const { return is_raw() ? 1 : 0.1F; }

  Shape shape;
  Recipe recipe;
  Mix mix;
  gguf::Metadata metadata{};
  std::vector<Weights> weights{};  ///< The embedding comes first and the output matrix second.
  Locality locality{};
  std::string prefix{};
};

/// Throws `UsageError` if the recipe asks for something that the model lacks.
Layout layout_of(const Shape& shape, const Recipe& recipe);

/// Fills a layout with random numbers. Returns the path of the first file.
std::filesystem::path write(const Layout& layout, const std::filesystem::path& path, const Progress& progress = {});

}  // namespace moraine::standin
