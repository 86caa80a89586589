#include "compute/mixers.h"

namespace moraine::compute {

size_t Attention::page_bytes() const {
  return quant::size_of(format_of(kv_type), head_size) * 2 * kv_heads * kPageTokens;
}

size_t DeltaNet::state_bytes() const { return sizeof(float) * (matrix_floats() + (kTaps - 1) * channels()); }

}  // namespace moraine::compute
