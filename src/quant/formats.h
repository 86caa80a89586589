#pragma once

// Every quantised format, described once for the CPU and the GPU. See `Format` for what a description holds.

#include "base/portable.h"
#include "quant/formats/fp4.h"
#include "quant/formats/iq4.h"
#include "quant/formats/iq_codebook.h"
#include "quant/formats/k_quants.h"
#include "quant/formats/linear.h"
#include "quant/formats/low_bits.h"
#include "quant/type.h"

namespace moraine::quant {

/// Calls `visit` with the description of a quantised type. Does nothing for a float type or one that `is_table_only`.
#if defined(__CUDACC__) && !defined(__clang__)
#pragma nv_exec_check_disable
#endif
template <class Visitor>
MORAINE_SHARED void dispatch(Type type, Visitor&& visit) {
  // clang-format off
  switch (type) {
    case Type::Q4_0: visit(Q4_0{}); break;
    case Type::Q4_1: visit(Q4_1{}); break;
    case Type::Q5_0: visit(Q5_0{}); break;
    case Type::Q5_1: visit(Q5_1{}); break;
    case Type::Q8_0: visit(Q8_0{}); break;
    case Type::Q2_K: visit(Q2_K{}); break;
    case Type::Q3_K: visit(Q3_K{}); break;
    case Type::Q4_K: visit(Q4_K{}); break;
    case Type::Q5_K: visit(Q5_K{}); break;
    case Type::Q6_K: visit(Q6_K{}); break;
    case Type::IQ4_NL: visit(IQ4_NL{}); break;
    case Type::IQ4_XS: visit(IQ4_XS{}); break;
    case Type::IQ2_XXS: visit(IQ2_XXS{}); break;
    case Type::IQ2_XS: visit(IQ2_XS{}); break;
    case Type::IQ2_S: visit(IQ2_S{}); break;
    case Type::IQ3_XXS: visit(IQ3_XXS{}); break;
    case Type::IQ3_S: visit(IQ3_S{}); break;
    case Type::IQ1_S: visit(IQ1_S{}); break;
    case Type::IQ1_M: visit(IQ1_M{}); break;
    case Type::Q2_0: visit(Q2_0{}); break;
    case Type::Q1_0: visit(Q1_0{}); break;
    case Type::MXFP4: visit(MXFP4{}); break;
    case Type::NVFP4: visit(NVFP4{}); break;
    case Type::F32: case Type::F16: case Type::BF16: case Type::F8_E4M3: case Type::MXFP8: break;
  }
  // clang-format on
}

}  // namespace moraine::quant
