#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "models/architecture.h"
#include "models/table.h"

namespace moraine::models {

/// What a table on disk holds for the last two, three or four tokens: a row for each of several hashes.
class NGramRows {
 public:
  /// Turns tokens into the numbers that are hashed, none of them negative.
  using Spelling = std::function<Recent(const Recent&)>;

  /// The file lists the constants of all its `modules` one after another.
  NGramRows(Loader& loader, int module, int modules, Spelling spelling);

  /// Of all a token's rows together.
  int width() const { return width_; }
  /// The most tokens that a hash takes.
  int order() const { return static_cast<int>(multipliers_.size()); }

  void announce(const Announcement& tokens) const;
  /// The rows of the pass that was announced last, in scratch memory.
  compute::Operand take(const Pass& pass) const;

 private:
  std::vector<uint64_t> rows_for(std::span<const Recent> tokens) const;

  Spelling spelling_;
  std::vector<uint64_t> multipliers_;
  std::vector<uint64_t> sizes_;  ///< Of each hash's part of the table.
  std::vector<uint64_t> offsets_;
  int width_;
  std::shared_ptr<Table> table_;
};

/// The layers that have such a table, in the order of their modules.
std::vector<int> ngram_layers(const Loader& loader);

/// The block that reads a layer's table, if it has one.
template <class Block>
std::optional<Block> load_ngram_block(Loader& loader, int layer) {
  const std::vector<int> layers = ngram_layers(loader);
  const auto found = std::ranges::find(layers, layer);
  if (found == layers.end()) return std::nullopt;
  return Block(loader, layer, static_cast<int>(found - layers.begin()), static_cast<int>(layers.size()));
}

}  // namespace moraine::models
