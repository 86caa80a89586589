#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "quant/type.h"
#include "standin/shards.h"

namespace moraine::standin {

/// The types of a file's matrices, and its shards.
struct Mix {
  /// The matrices whose names begin in one of these ways take these types in turn, and then again from the first.
  struct Rule {
    std::vector<std::string_view> names;
    std::vector<quant::Type> types;
    size_t used = 0;
  };

  std::string_view name;
  std::vector<Rule> rules;  ///< The first that applies counts. The last has the name "", and so applies to all.
  Shards shards{};

  /// For the next matrix of this name, which lacks `blk.N.`. Rows that are no whole number of blocks get a type of
  /// smaller blocks, as in published files.
  quant::Type take(std::string_view matrix, uint64_t row);
};

/// See `Recipe::type`.
Mix plain_mix(quant::Type type);

struct TypeCount {
  quant::Type type;
  int count;
};

/// Each type `count` times, in an order whose every beginning has about the same proportions: a model with fewer layers
/// stays like the whole.
std::vector<quant::Type> spread(const std::vector<TypeCount>& shares);

}  // namespace moraine::standin
