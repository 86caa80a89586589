#pragma once

#include <optional>
#include <string_view>

#include "models/pass.h"

namespace moraine::models::inkling {

/// Rows that begin with so many states, each as wide as the model.
struct States {
  compute::Rows rows;
  int count = 0;
};

/// Makes one input of a layer by attention over depth. When a looped layer runs again, a gate also lets in a message,
/// which comes in the same way from the states of the pass before.
class DepthReader {
 public:
  /// Without a query, the input is the norm of the first state.
  DepthReader(const float* query, const Norm& norm) : query_(query), norm_(norm) {}

  /// `part` is the input's name in those of the gate's tensors.
  void load_gate(Loader& loader, int layer, std::string_view part, const float* message_query);

  /// `earlier` has no states in the first pass.
  compute::Operand read(const Pass& pass, States states, States earlier, compute::Operand out) const;

 private:
  struct Gate {
    const float* query;
    compute::Matrix down, gain, forget;
  };

  const float* query_;
  Norm norm_;
  std::optional<Gate> gate_;
};

}  // namespace moraine::models::inkling
