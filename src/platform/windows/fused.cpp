// MinGW's own `fmaf` rounds twice. Code that is compiled for every processor calls it, and must give the bits of the
// instruction.

#include "platform/fused.h"

extern "C" float fmaf(float a, float b, float c) {
  using namespace moraine::platform;
  return __builtin_cpu_supports("fma") ? fma_by_instruction(a, b, c) : fma_in_doubles(a, b, c);
}
