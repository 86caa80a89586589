#pragma once

#include <optional>

#include "models/blocks/attention_heads.h"

namespace moraine::models::gemma {

/// A layer may use its keys as its values too. The last layers of the small models project neither, and borrow them
/// from the last layer of their kind that does.
class Attention {
 public:
  Attention(Loader& loader, int layer, int window, const Attention* lender);

  /// Leaves the keys and values in `Pass::carried`, behind `first` columns. Returns the columns that they take.
  int lend(int first) {
    carried_from_ = first;
    return 2 * heads_.kv_width();
  }

  void add(const Pass& pass, compute::Operand in) const;

 private:
  AttentionHeads heads_;
  compute::Matrix query_, key_, value_, output_;  ///< One that the layer lacks is empty.
  bool keys_are_values_;
  std::optional<int> carried_from_;
};

}  // namespace moraine::models::gemma
