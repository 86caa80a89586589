#pragma once

#include <cstddef>
#include <span>

#include "quant/type.h"

namespace moraine::standin {

/// Stores values that are about normal, with mean 0 and this deviation. That they are all alike spares the search for
/// scales that a real quantiser makes. Takes Q3_K to Q6_K, IQ3_S and IQ4_XS, and whatever `quant::encode` takes.
void round_to(quant::Type type, std::span<const float> values, float deviation, std::byte* to);

}  // namespace moraine::standin
