// Names, sizes and dimensions are as other projects report them. They serve to choose a model; a download is checked
// against the server's own list.
#include "hub/catalogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "base/units.h"
#include "quant/type.h"

namespace moraine::hub {
namespace {

using quant::Type;

/// A key and a value of 16 bits in each layer that has attention.
constexpr uint64_t kv_bytes(uint64_t layers, uint64_t kv_heads, uint64_t head) {
  return layers * kv_heads * head * 2 * sizeof(uint16_t);
}

/// In each delta-net layer, a square matrix for each value head and the convolution's last three inputs.
constexpr uint64_t delta_net_bytes(uint64_t layers, uint64_t key_heads, uint64_t value_heads, uint64_t head) {
  return layers * (value_heads * head * head + 3 * (2 * key_heads + value_heads) * head) * sizeof(float);
}

constexpr uint64_t kFlashNextKvBytes = kv_bytes(12, 2, 256) + 768;  // With the indexers' pooled keys.
constexpr uint64_t kFlashNextTableBytes = 28'800'138'432;
constexpr uint64_t kFlashNextHeadBytes = 2'800'000'000;
constexpr ForeignDrafter kFlashNextHead{"unsloth/Qwen3.8-Flash-Next-GGUF",
                                        "MTP/mtp-Qwen3.8-Flash-Next-shared-Q8_0.gguf"};

// clang-format off
// After the purpose: parameters; context, layers, width, vocabulary; experts, those used, their width; state.
constexpr CatalogueModel kDeepSeek{
    "deepseek-v4.1", "DeepSeek-V4.1-Flash-1017", "ISTA-DASLab/DeepSeek-V4.1-Flash-1017-GSQ-RCO-GGUF", "deepseek41",
    Purpose::kGeneral, 551'880'778'864, 1048576, 40, 5120, 129280, 384, 6, 2304, 3200, 5 * kMiB,
    "IQ2_XS", 110'595'290'816, "DeepSeek-V4.1-Flash-Engram-IQ4_NL.gguf", 8'000'000'000,
    {"unsloth/DeepSeek-V4.1-Flash-1017-GGUF", "dspark-DeepSeek-V4.1-Flash-1017-Q8_0.gguf"}};
constexpr CatalogueModel kCoder480b{
    "qwen3-coder-480b", "Qwen3-Coder-480B-A35B", "unsloth/Qwen3-Coder-480B-A35B-Instruct-GGUF", "qwen3moe",
    Purpose::kCoding, 480'154'875'392, 262144, 62, 6144, 151936, 160, 8, 2560, kv_bytes(62, 8, 128), 0};
// Its first three layers are dense, and a draft head with experts follows the last.
constexpr CatalogueModel kGlmFlash{
    "glm-5.3-flash", "GLM-5.3-Flash", "unsloth/GLM-5.3-Flash-GGUF", "glm5-next",
    Purpose::kGeneral, 320'800'000'000, 1048576, 43, 4096, 154880, 288, 8, 2048, 12 * (1024 + 64),
    delta_net_bytes(34, 64, 64, 128), "UD-IQ2_XXS"};
constexpr CatalogueModel kQwen235b{
    "qwen3-235b", "Qwen3-235B-A22B-2507", "unsloth/Qwen3-235B-A22B-Instruct-2507-GGUF", "qwen3moe",
    Purpose::kGeneral, 235'093'634'560, 262144, 94, 4096, 151936, 128, 8, 1536, kv_bytes(94, 4, 128), 0};
constexpr CatalogueModel kFlashNext{
    "flash-next", "Qwen3.8-Flash-Next", "ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-GGUF", "qwen4exp",
    Purpose::kCoding, 125'743'653'760, 262144, 48, 2560, 248320, 512, 10, 640, kFlashNextKvBytes,
    delta_net_bytes(36, 16, 48, 128), "IQ3_XXS", kFlashNextTableBytes, "", kFlashNextHeadBytes, kFlashNextHead};
constexpr CatalogueModel kOss120b{
    "gpt-oss-120b", "gpt-oss-120b", "ggml-org/gpt-oss-120b-GGUF", "gpt-oss",
    Purpose::kGeneral, 116'829'156'672, 131072, 36, 2880, 201088, 128, 4, 2880, kv_bytes(18, 8, 64),
    192 * kv_bytes(18, 8, 64), "MXFP4"};
constexpr CatalogueModel kCoderNext{
    "qwen3-coder-next", "Qwen3-Coder-Next", "Qwen/Qwen3-Coder-Next-GGUF", "qwen3next",
    Purpose::kCoding, 79'674'391'296, 262144, 48, 2048, 151936, 512, 10, 512, kv_bytes(12, 2, 256),
    delta_net_bytes(36, 16, 32, 128)};
constexpr CatalogueModel kNext80b{
    "qwen3-next-80b", "Qwen3-Next-80B-A3B", "Qwen/Qwen3-Next-80B-A3B-Instruct-GGUF", "qwen3next",
    Purpose::kGeneral, 79'674'391'296, 262144, 48, 2048, 151936, 512, 10, 512, kv_bytes(12, 2, 256),
    delta_net_bytes(36, 16, 32, 128)};
constexpr CatalogueModel kFlashNextCoder{
    "flash-next-coder", "Qwen3.8-Flash-Next-Coder", "ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-Coder-GGUF", "qwen4exp",
    Purpose::kCoding, 65'314'218'880, 262144, 48, 2560, 248320, 256, 10, 640, kFlashNextKvBytes,
    delta_net_bytes(36, 16, 48, 128), "IQ1_M", kFlashNextTableBytes, "", kFlashNextHeadBytes, kFlashNextHead};
// Its last layer is the draft head.
constexpr CatalogueModel kQwen36{
    "qwen3.6", "Qwen3.6-35B-A3B", "unsloth/Qwen3.6-35B-A3B-MTP-GGUF", "qwen35moe",
    Purpose::kCoding, 35'505'251'456, 262144, 41, 2048, 248320, 256, 8, 512, kv_bytes(11, 2, 256),
    delta_net_bytes(30, 16, 32, 128), "UD-Q4_K_XL"};
constexpr CatalogueModel kCoder30b{
    "qwen3-coder-30b", "Qwen3-Coder-30B-A3B", "unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF", "qwen3moe",
    Purpose::kCoding, 30'532'122'624, 262144, 48, 2048, 151936, 128, 8, 768, kv_bytes(48, 4, 128), 0};
constexpr CatalogueModel kQwen30b{
    "qwen3-30b", "Qwen3-30B-A3B-2507", "unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF", "qwen3moe",
    Purpose::kGeneral, 30'532'122'624, 262144, 48, 2048, 151936, 128, 8, 768, kv_bytes(48, 4, 128), 0};
constexpr CatalogueModel kGlimmer{
    "glimmer", "Muse Glimmer 30B", "meta-models/Muse-Glimmer-30B-GGUF", "muse-glimmer",
    Purpose::kGeneral, 27'854'794'240, 131072, 52, 6656, 202048, 0, 0, 0, kv_bytes(13, 2, 128),
    2048 * kv_bytes(39, 2, 128), "Q4_K_M", 0, "", 1'600'000'000};
// Its last layer is the draft head.
constexpr CatalogueModel kQwen27b{
    "qwen3.8-27b", "Qwen3.8-27B", "unsloth/Qwen3.8-27B-GGUF", "qwen35",
    Purpose::kCoding, 27'320'697'856, 262144, 65, 5120, 248320, 0, 0, 0, kv_bytes(17, 4, 256),
    delta_net_bytes(48, 16, 48, 128), "UD-Q4_K_XL", 0, "", 1'400'000'000};
// Its middle twelve layers run three times.
constexpr CatalogueModel kInkling{
    "inkling-2-mini", "Inkling-2-Mini", "ggml-org/Inkling-2-Mini-GGUF", "inkling2_loop",
    Purpose::kGeneral, 26'070'385'152, 1048576, 24, 2304, 201024, 128, 8, 1152, kv_bytes(8, 8, 128),
    1280 * kv_bytes(40, 8, 128), "IQ4_NL"};
constexpr CatalogueModel kGemma{
    "gemma-4", "Gemma 4 26B-A4B", "ggml-org/gemma-4-26B-A4B-it-GGUF", "gemma4",
    Purpose::kGeneral, 25'233'142'046, 262144, 30, 2816, 262144, 128, 8, 704, kv_bytes(5, 2, 512),
    1280 * kv_bytes(25, 8, 256)};
constexpr CatalogueModel kOss20b{
    "gpt-oss-20b", "gpt-oss-20b", "ggml-org/gpt-oss-20b-GGUF", "gpt-oss",
    Purpose::kGeneral, 20'914'757'184, 131072, 24, 2880, 201088, 32, 4, 2880, kv_bytes(12, 8, 64),
    192 * kv_bytes(12, 8, 64), "MXFP4"};
constexpr CatalogueModel kGranite{
    "granite-1b", "Granite 3.1 1B-A400M", "ibm-granite/granite-3.1-1b-a400m-instruct", "granitemoe",
    Purpose::kTrial, 1'334'628'352, 131072, 24, 1024, 49155, 32, 8, 512, kv_bytes(24, 8, 64), 0, "Q8_0"};
constexpr CatalogueModel kEmbedder{
    "qwen3-embedding", "Qwen3-Embedding-0.6B", "Qwen/Qwen3-Embedding-0.6B-GGUF", "qwen3",
    Purpose::kEmbedding, 595'776'512, 32768, 28, 1024, 151669, 0, 0, 0, kv_bytes(28, 8, 128), 0, "Q8_0"};
constexpr CatalogueModel kSmolLm{
    "smollm2-135m", "SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", "llama",
    Purpose::kTrial, 134'515'008, 8192, 30, 576, 49152, 0, 0, 0, kv_bytes(30, 3, 64), 0, "Q8_0"};
// clang-format on

/// The tensor types that a quantiser chooses for a name.
struct Mix {
  std::string_view name;
  Type embedding;
  Type gate_and_up = embedding;  ///< This and the rest are of the experts.
  Type down = gate_and_up;
  Type wide_down = down;
  double wide_share = 0;      ///< Of the layers, to within one.
  uint64_t expert_bytes = 0;  ///< In place of their types, where a search has chosen one for each tensor.
};

constexpr Mix kQ3{"Q3_K_M", Type::Q3_K, Type::Q3_K, Type::Q4_K, Type::Q5_K, 1.0 / 16};
constexpr Mix kQ4{"Q4_K_M", Type::Q4_K, Type::Q4_K, Type::Q4_K, Type::Q6_K, 0.5};
constexpr Mix kQ5{"Q5_K_M", Type::Q5_K, Type::Q5_K, Type::Q5_K, Type::Q6_K, 0.5};
constexpr Mix kQ6{"Q6_K", Type::Q6_K};
constexpr Mix kQ8{"Q8_0", Type::Q8_0};
constexpr Mix kDynamicQ4{"UD-Q4_K_XL", Type::Q8_0, Type::Q4_K, Type::Q5_K};
constexpr Mix kDynamicQ6{"UD-Q6_K_XL", Type::Q8_0, Type::Q6_K, Type::Q8_0};
constexpr Mix kMxfp4{"MXFP4", Type::Q8_0, Type::MXFP4};

constexpr Mix searched(std::string_view name, Type embedding, uint64_t expert_bytes) {
  return {.name = name, .embedding = embedding, .expert_bytes = expert_bytes};
}

struct Release {
  const CatalogueModel& model;
  Mix mix;
  uint64_t bytes;  ///< Without the table.
  std::string_view file{};
};

std::vector<Release> releases() {
  return {
      {kDeepSeek, searched("IQ2_XS", Type::Q5_K, 149'060'321'280), 155'225'898'368,
       "DeepSeek-V4.1-Flash-1017-GSQ-RCO-IQ2_XS-00001-of-00006.gguf"},
      {kDeepSeek, searched("IQ2_XXS", Type::Q5_K, 132'073'390'080), 138'238'967'104,
       "DeepSeek-V4.1-Flash-1017-GSQ-RCO-IQ2_XXS-00001-of-00006.gguf"},
      {kDeepSeek, searched("IQ1_M", Type::Q5_K, 114'555'617'280), 120'721'194'336,
       "DeepSeek-V4.1-Flash-1017-GSQ-RCO-IQ1_M-00001-of-00006.gguf"},
      {kCoder480b, kQ4, 290'058'826'208, "Q4_K_M/Qwen3-Coder-480B-A35B-Instruct-Q4_K_M-00001-of-00006.gguf"},
      {kGlmFlash,
       {"UD-IQ2_XXS", Type::Q5_K, Type::IQ2_XXS, Type::IQ3_XXS},
       101'844'951'904,
       "UD-IQ2_XXS/GLM-5.3-Flash-UD-IQ2_XXS-00001-of-00004.gguf"},
      {kQwen235b, kQ4, 142'154'074'880, "Q4_K_M/Qwen3-235B-A22B-Instruct-2507-Q4_K_M-00001-of-00003.gguf"},
      {kFlashNext, searched("IQ3_S", Type::IQ4_XS, 50'292'326'400), 54'817'524'224,
       "IQ3_S/Qwen3.8-Flash-Next-GSQ-RCO-IQ3_S-00001-of-00002.gguf"},
      {kFlashNext, searched("IQ3_XXS", Type::IQ3_S, 42'912'972'800), 47'039'860'096,
       "IQ3_XXS/Qwen3.8-Flash-Next-GSQ-RCO-IQ3_XXS-00001-of-00002.gguf"},
      {kFlashNext, searched("IQ2_XS", Type::IQ4_XS, 35'454'976'000), 39'225'954'592,
       "IQ2_XS/Qwen3.8-Flash-Next-GSQ-RCO-IQ2_XS-00001-of-00002.gguf"},
      {kFlashNext, searched("Q2_0", Type::Q3_K, 33'973'862'400), 37'623'740'192,
       "Q2_0/Qwen3.8-Flash-Next-GSQ-RCO-Q2_0-00001-of-00002.gguf"},
      {kOss120b, kMxfp4, 63'387'346'464, "gpt-oss-120b-mxfp4-00001-of-00003.gguf"},
      {kCoderNext, kQ8, 84'812'055'968, "Qwen3-Coder-Next-Q8_0/Qwen3-Coder-Next-Q8_0-00001-of-00004.gguf"},
      {kCoderNext, kQ6, 65'528'464'800, "Qwen3-Coder-Next-Q6_K/Qwen3-Coder-Next-Q6_K-00001-of-00004.gguf"},
      {kCoderNext, kQ5, 56'710'372'768, "Qwen3-Coder-Next-Q5_K_M/Qwen3-Coder-Next-Q5_K_M-00001-of-00004.gguf"},
      {kCoderNext, kQ4, 48'410'992'032, "Qwen3-Coder-Next-Q4_K_M/Qwen3-Coder-Next-Q4_K_M-00001-of-00004.gguf"},
      {kNext80b, kQ4, 48'410'988'384, "Qwen3-Next-80B-A3B-Instruct-Q4_K_M.gguf"},
      {kFlashNextCoder, searched("IQ1_M", Type::IQ4_XS, 25'146'163'200), 29'608'446'496,
       "IQ1_M/Qwen3.8-Flash-Next-GSQ-RCO-IQ1_M-00001-of-00002.gguf"},
      {kQwen36, kQ8, 37'801'097'504, "Qwen3.6-35B-A3B-Q8_0.gguf"},
      {kQwen36, kDynamicQ6, 32'611'711'264, "Qwen3.6-35B-A3B-UD-Q6_K_XL.gguf"},
      {kQwen36, kDynamicQ4, 22'853'663'008, "Qwen3.6-35B-A3B-UD-Q4_K_XL.gguf"},
      {kCoder30b, kQ8, 32'483'935'392, "Qwen3-Coder-30B-A3B-Instruct-Q8_0.gguf"},
      {kCoder30b, kQ6, 25'092'535'456, "Qwen3-Coder-30B-A3B-Instruct-Q6_K.gguf"},
      {kCoder30b, kQ5, 21'725'584'544, "Qwen3-Coder-30B-A3B-Instruct-Q5_K_M.gguf"},
      {kCoder30b, kQ4, 18'556'689'568, "Qwen3-Coder-30B-A3B-Instruct-Q4_K_M.gguf"},
      {kCoder30b, kQ3, 14'711'850'144, "Qwen3-Coder-30B-A3B-Instruct-Q3_K_M.gguf"},
      {kQwen30b, kQ8, 32'483'932'576, "Qwen3-30B-A3B-Instruct-2507-Q8_0.gguf"},
      {kQwen30b, kQ5, 21'725'581'728, "Qwen3-30B-A3B-Instruct-2507-Q5_K_M.gguf"},
      {kQwen30b, kQ4, 18'556'686'752, "Qwen3-30B-A3B-Instruct-2507-Q4_K_M.gguf"},
      {kGlimmer, {"Q4_K_XL", Type::Q6_K}, 19'653'960'832, "Muse-Glimmer-30B-KQuant-Dynamic-Q4_K_XL.gguf"},
      {kGlimmer, kQ4, 16'756'683'904, "Muse-Glimmer-30B-KQuant-17GB-Q4_K_M.gguf"},
      {kQwen27b, kQ8, 29'047'086'048, "Qwen3.8-27B-Q8_0.gguf"},
      {kQwen27b, {"UD-Q6_K", Type::Q6_K}, 21'983'677'344, "Qwen3.8-27B-UD-Q6_K.gguf"},
      {kQwen27b, {"UD-Q4_K_XL", Type::Q4_K}, 17'559'178'144, "Qwen3.8-27B-UD-Q4_K_XL.gguf"},
      {kQwen27b, {"UD-IQ4_XS", Type::IQ4_XS}, 14'252'845'984, "Qwen3.8-27B-UD-IQ4_XS.gguf"},
      {kInkling, searched("IQ4_NL", Type::Q8_0, 15'780'000'000), 17'627'940'768, "Inkling-2-Mini-IQ4_NL.gguf"},
      {kGemma,
       {"Q4_K_M", Type::Q6_K, Type::Q4_K, Type::Q5_0, Type::Q8_0, 0.5},
       16'796'010'720,
       "gemma-4-26B-A4B-it-Q4_K_M.gguf"},
      {kOss20b, kMxfp4, 12'109'566'560, "gpt-oss-20b-mxfp4.gguf"},
      // Without a file, the size is that of what `pull` makes of the safetensors.
      {kGranite, kQ8, 1'422'000'000},
      {kEmbedder, kQ8, 639'150'592, "Qwen3-Embedding-0.6B-Q8_0.gguf"},
      {kSmolLm, kQ8, 144'800'000},
  };
}

uint64_t expert_bytes(const CatalogueModel& model, const Mix& mix) {
  if (model.experts == 0 || mix.expert_bytes > 0) return mix.expert_bytes;
  const auto matrices = [&](Type type, int layers) {
    return quant::size_of(type, size_t{1} * layers * model.experts * model.width * model.expert_width);
  };
  const int wide_layers = static_cast<int>(model.layers * mix.wide_share);
  return 2 * matrices(mix.gate_and_up, model.layers) + matrices(mix.down, model.layers - wide_layers) +
         matrices(mix.wide_down, wide_layers);
}

std::vector<CatalogueEntry> entries() {
  std::vector<CatalogueEntry> all;
  for (const auto& [model, mix, bytes, file] : releases()) {
    const int rank = !all.empty() && &all.back().model == &model ? all.back().quality_rank + 1 : 1;
    const uint64_t embedding_bytes = quant::size_of(mix.embedding, size_t{1} * model.vocabulary * model.width);
    all.push_back({model, mix.name, file, bytes + model.table_bytes, expert_bytes(model, mix), embedding_bytes, rank,
                   mix.name == model.default_quant});
  }
  return all;
}

}  // namespace

std::string CatalogueEntry::name() const { return fmt::format("{}:{}", model.name, quant); }

uint64_t CatalogueEntry::download_bytes(bool with_drafter) const {
  if (file.empty()) return model.parameters * sizeof(uint16_t);
  return total_bytes + (with_drafter ? model.drafter_bytes : 0);
}

double CatalogueEntry::bits_per_weight() const {
  return 8 * static_cast<double>(weight_bytes()) / static_cast<double>(model.parameters);
}

std::span<const CatalogueEntry> catalogue() {
  static const std::vector<CatalogueEntry> kEntries = entries();
  return kEntries;
}

const CatalogueEntry* find_in_catalogue(std::string_view model, std::string_view quant) {
  const std::string name = lower_case(model);
  const auto found = std::ranges::find_if(catalogue(), [&](const CatalogueEntry& entry) {
    return (name == entry.model.name || name == lower_case(entry.model.repository)) &&
           (quant.empty() ? entry.is_default : lower_case(quant) == lower_case(entry.quant));
  });
  return found == catalogue().end() ? nullptr : &*found;
}

}  // namespace moraine::hub
