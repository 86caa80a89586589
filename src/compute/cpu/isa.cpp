#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "base/printable.h"
#include "compute/cpu/context.h"
#include "compute/cpu/cpu.h"
#include "platform/topology.h"

namespace moraine::compute {
namespace {

constexpr std::array<std::string_view, 6> kNames = {"scalar", "avx2", "avx-vnni", "avx512", "avx512-vbmi", "amx"};

}  // namespace

std::string_view isa_name(Isa isa) { return kNames.at(static_cast<size_t>(isa)); }

Isa parse_isa(std::string_view name) {
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (lower_case(name) == kNames[index]) return static_cast<Isa>(index);
  }
  fail<UsageError>("\"{}\" is not an instruction set. Choose scalar, avx2, avx-vnni, avx512, avx512-vbmi or amx.",
                   printable(name));
}

std::vector<Isa> supported_isas() {
  __builtin_cpu_init();
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512vnni");
  const bool has_vbmi = has_avx512 && __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("gfni");
  if (!has_avx2) return {Isa::kScalar};
  std::vector<Isa> supported = {Isa::kScalar, Isa::kAvx2};
  if (__builtin_cpu_supports("avxvnni")) supported.push_back(Isa::kAvxVnni);
  if (has_avx512) supported.push_back(Isa::kAvx512);
  if (has_vbmi) supported.push_back(Isa::kAvx512Vbmi);
  if (has_vbmi && platform::may_use_amx()) supported.push_back(Isa::kAmx);
  return supported;
}

const cpu::Kernels& cpu::kernels_of(Isa isa) {
  if (isa == Isa::kAmx) return kAmxKernels;
  if (isa == Isa::kAvx512Vbmi) return kAvx512VbmiKernels;
  if (isa == Isa::kAvx512) return kAvx512Kernels;
  if (isa == Isa::kAvxVnni) return kAvxVnniKernels;
  return isa == Isa::kAvx2 ? kAvx2Kernels : kScalarKernels;
}

}  // namespace moraine::compute
