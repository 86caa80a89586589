#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/portable.h"

namespace moraine::quant {

/// A tensor's element format. The values are GGUF's.
enum class Type : uint32_t {
  F32 = 0,
  F16 = 1,
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ3_XXS = 18,
  IQ1_S = 19,
  IQ4_NL = 20,
  IQ3_S = 21,
  IQ2_S = 22,
  IQ4_XS = 23,
  IQ1_M = 29,
  BF16 = 30,
  MXFP4 = 39,
  NVFP4 = 40,
  Q1_0 = 41,
  Q2_0 = 42,
  F8_E4M3 = 43,
  MXFP8 = 67,  ///< Not one of llama.cpp's types. Some files give it the number 43 too.
};

MORAINE_SHARED constexpr bool is_float(Type type) {
  return type == Type::F32 || type == Type::F16 || type == Type::BF16;
}

/// Whether no kernel multiplies by a type. Its rows can only be decoded, as a table's are.
constexpr bool is_table_only(Type type) { return type == Type::F8_E4M3 || type == Type::MXFP8; }

struct TypeInfo {
  Type type;
  std::string_view name;
  int block_values;
  int block_bytes;
};

/// Every type that the kernels multiply by.
std::span<const TypeInfo> types();
const TypeInfo& info(Type type);
std::optional<Type> type_from_id(uint32_t id);
/// Ignores letter case.
std::optional<Type> type_from_name(std::string_view name);

/// The size of `values` values, a whole number of blocks.
size_t size_of(Type type, size_t values);

}  // namespace moraine::quant
