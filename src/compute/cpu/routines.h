#pragma once

#include "compute/cpu/context.h"
#include "compute/device.h"

namespace moraine::compute::cpu {

void run(Context& context, const Routine& routine);

}  // namespace moraine::compute::cpu
