#pragma once

#include "compute/cpu/context.h"

namespace moraine::compute {

struct LatentAttention;

namespace cpu {

void attend_latent(Context& context, const Batch& batch, const LatentAttention& attention);

}  // namespace cpu
}  // namespace moraine::compute
