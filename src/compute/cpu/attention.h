#pragma once

#include "compute/cpu/context.h"
#include "compute/mixers.h"

namespace moraine::compute::cpu {

void attend(Context& context, const Batch& batch, const Attention& attention, Rows queries, Rows keys, Rows values,
            Operand out);

}  // namespace moraine::compute::cpu
