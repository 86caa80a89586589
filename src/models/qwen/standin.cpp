#include "models/qwen/standin_tower.h"
#include "standin/blocks.h"
#include "standin/families.h"

namespace moraine::standin::qwen {
namespace {

void lay_out(Layout& layout) { lay_out_decoder(layout, true); }

void lay_out_qwen2(Layout& layout) {
  lay_out_decoder(layout, false);
  layout.for_each_layer([&](uint32_t /*index*/) { add_attention_biases(layout); });
}

std::vector<Mix> mixes(std::string_view name) {
  using enum quant::Type;
  const Mix::Rule routers = {{"ffn_gate_inp"}, {F32}};
  if (name == "qwen3.6") {
    return {{"UD-Q4_K_XL",
             {routers, {{"ffn_gate_exps", "ffn_up_exps"}, {Q4_K}}, {{"ffn_down_exps"}, {Q5_K}}, {{""}, {Q8_0}}}}};
  }
  if (name == "coder-next" || name == "qwen3-30b") {
    return {{"Q4_K_M",
             {routers,
              {{"output."}, {Q6_K}},
              {{"ffn_down_exps"}, {Q6_K, Q4_K}},
              {{"attn_qkv."}, {Q5_K}},
              {{"attn_v."}, {Q6_K, Q4_K}},
              {{""}, {Q4_K}}}}};
  }
  return {};
}

}  // namespace

std::vector<StandIn> standins() {
  return {
      {"coder-next",  // Qwen3-Coder-Next
       {"qwen3next", 262144, 5e6, 151936, 48, 2048, 5120, {16, 2, 256}, {512, 10, 512}, {16, 32, 128}},
       {"qwen3next", 262144, 5e6, 1000, 8, 768, 5120, {6, 2, 128}, {22, 3, 256}, {2, 6, 128}},
       lay_out,
       mixes},
      {"qwen3.6",  // Qwen3.6-35B-A3B
       {"qwen35moe", 262144, 1e7, 248320, 40, 2048, 0, {16, 2, 256}, {256, 8, 512}, {16, 32, 128}},
       {"qwen35moe", 262144, 1e7, 1000, 4, 768, 0, {6, 2, 128}, {22, 3, 256}, {2, 6, 128}},
       lay_out,
       mixes,
       nullptr,
       1,
       tower},
      {"qwen3-30b",  // Qwen3-30B-A3B
       {"qwen3moe", 40960, 1e6, 151936, 48, 2048, 6144, {32, 4, 128}, {128, 8, 768}},
       {"qwen3moe", 40960, 1e6, 1000, 3, 512, 768, {6, 2, 128}, {22, 3, 256}},
       lay_out,
       mixes},
      {"qwen3",  // Qwen3-8B
       {"qwen3", 40960, 1e6, 151936, 36, 4096, 12288, {32, 8, 128}},
       {"qwen3", 40960, 1e6, 1000, 3, 512, 768, {6, 2, 128}},
       lay_out},
      {"qwen2.5-coder",  // Qwen2.5-Coder-1.5B
       {"qwen2", 32768, 1e6, 151936, 28, 1536, 8960, {12, 2, 128}},
       {"qwen2", 32768, 1e6, 1000, 2, 768, 512, {6, 1, 128}},
       lay_out_qwen2},
  };
}

}  // namespace moraine::standin::qwen
