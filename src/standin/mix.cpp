#include "standin/mix.h"

#include <algorithm>

namespace moraine::standin {
namespace {

using enum quant::Type;

/// A type with blocks of 32 values that is about as fine.
quant::Type with_short_blocks(quant::Type type) {
  switch (type) {
    case Q4_K:
      return Q5_0;
    case Q5_K:
      return Q5_1;
    case Q6_K:
      return Q8_0;
    default:
      return IQ4_NL;
  }
}

}  // namespace

quant::Type Mix::take(std::string_view matrix, uint64_t row) {
  Rule& rule = *std::ranges::find_if(rules, [&](const Rule& candidate) {
    return std::ranges::any_of(candidate.names, [&](std::string_view start) { return matrix.starts_with(start); });
  });
  const quant::Type type = rule.types[rule.used++ % rule.types.size()];
  return row % quant::info(type).block_values == 0 ? type : with_short_blocks(type);
}

Mix plain_mix(quant::Type type) {
  const auto unless_float = [&](quant::Type usual) { return std::vector{quant::is_float(type) ? type : usual}; };
  return {"",
          {{{"ffn_gate_inp", "ple_conv1d"}, {F32}},
           {{"ffn_gate_exps", "ffn_gate_up_exps", "ffn_up_exps", "ffn_down_exps", "ffn_gate.", "ffn_up.", "ffn_down."},
            {type}},
           {{"token_embd"}, unless_float(Q8_0)},
           {{"output."}, unless_float(Q6_K)},
           {{kTableName}, unless_float(IQ4_NL)},
           {{"hc_", "output_hc_", "indexer."}, unless_float(BF16)},
           {{""}, unless_float(type == Q4_0 ? Q4_0 : Q8_0)}}};
}

std::vector<quant::Type> spread(const std::vector<TypeCount>& shares) {
  int total = 0;
  for (const TypeCount& share : shares) total += share.count;
  std::vector<quant::Type> types;
  std::vector<int> owed(shares.size());
  while (std::ssize(types) < total) {
    for (size_t i = 0; i < shares.size(); ++i) owed[i] += shares[i].count;
    const auto most = std::ranges::max_element(owed);
    *most -= total;
    types.push_back(shares[most - owed.begin()].type);
  }
  return types;
}

}  // namespace moraine::standin
