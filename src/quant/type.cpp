#include "quant/type.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace moraine::quant {
namespace {

constexpr auto kTypes = std::to_array<TypeInfo>({
    {Type::F32, "F32", 1, 4},
    {Type::F16, "F16", 1, 2},
    {Type::BF16, "BF16", 1, 2},
    {Type::Q4_0, "Q4_0", 32, 18},
    {Type::Q4_1, "Q4_1", 32, 20},
    {Type::Q5_0, "Q5_0", 32, 22},
    {Type::Q5_1, "Q5_1", 32, 24},
    {Type::Q8_0, "Q8_0", 32, 34},
    {Type::Q2_K, "Q2_K", 256, 84},
    {Type::Q3_K, "Q3_K", 256, 110},
    {Type::Q4_K, "Q4_K", 256, 144},
    {Type::Q5_K, "Q5_K", 256, 176},
    {Type::Q6_K, "Q6_K", 256, 210},
    {Type::IQ4_NL, "IQ4_NL", 32, 18},
    {Type::IQ4_XS, "IQ4_XS", 256, 136},
    {Type::IQ2_XXS, "IQ2_XXS", 256, 66},
    {Type::IQ2_XS, "IQ2_XS", 256, 74},
    {Type::IQ2_S, "IQ2_S", 256, 82},
    {Type::IQ3_XXS, "IQ3_XXS", 256, 98},
    {Type::IQ3_S, "IQ3_S", 256, 110},
    {Type::IQ1_S, "IQ1_S", 256, 50},
    {Type::IQ1_M, "IQ1_M", 256, 56},
    {Type::Q2_0, "Q2_0", 64, 18},
    {Type::Q1_0, "Q1_0", 128, 18},
    {Type::MXFP4, "MXFP4", 32, 17},
    {Type::NVFP4, "NVFP4", 64, 36},
    {Type::F8_E4M3, "F8_E4M3", 1, 1},
    {Type::MXFP8, "MXFP8", 32, 33},
});
static_assert(std::ranges::is_sorted(kTypes, {}, [](const TypeInfo& entry) { return is_table_only(entry.type); }));

template <class Predicate>
std::optional<Type> find_type(Predicate matches) {
  const auto* found = std::ranges::find_if(kTypes, matches);
  return found == kTypes.end() ? std::nullopt : std::optional(found->type);
}

}  // namespace

std::span<const TypeInfo> types() {
  return {kTypes.begin(), std::ranges::find_if(kTypes, is_table_only, &TypeInfo::type)};
}

const TypeInfo& info(Type type) { return *std::ranges::find(kTypes, type, &TypeInfo::type); }

std::optional<Type> type_from_id(uint32_t id) {
  return find_type([id](const TypeInfo& entry) { return static_cast<uint32_t>(entry.type) == id; });
}

std::optional<Type> type_from_name(std::string_view name) {
  const auto upper = [](unsigned char c) { return static_cast<char>(std::toupper(c)); };
  return find_type([&](const TypeInfo& entry) { return std::ranges::equal(name, entry.name, {}, upper); });
}

size_t size_of(Type type, size_t values) {
  const TypeInfo& format = info(type);
  return values / format.block_values * format.block_bytes;
}

}  // namespace moraine::quant
