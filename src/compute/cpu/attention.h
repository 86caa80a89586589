#pragma once

#include "compute/cpu/context.h"
#include "compute/mixers.h"

namespace moraine::compute::cpu {

void attend(Context& context, const Batch& batch, const Attention& attention, const AttentionInput& in, Operand out);

}  // namespace moraine::compute::cpu
