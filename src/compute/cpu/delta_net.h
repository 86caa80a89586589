#pragma once

#include "compute/cpu/context.h"
#include "compute/mixers.h"

namespace moraine::compute::cpu {

/// Takes the step form for prompts too, so a row's bits do not depend on how its sequence was cut.
void delta_net(Context& context, const Batch& batch, const DeltaNet& net, const DeltaNetInput& in, Operand out);

}  // namespace moraine::compute::cpu
