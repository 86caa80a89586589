#include "hub/convert.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "gguf/writer.h"
#include "hub/architectures.h"
#include "hub/pooling.h"
#include "hub/vocabulary.h"
#include "platform/parallel.h"
#include "quant/convert.h"

namespace moraine::hub {
namespace {

using quant::Type;

constexpr uint64_t kValuesAtOnce = 1 << 18;  // A multiple of every block size.
constexpr uint32_t kQuantisationVersion = 2;

/// With the number that `general.file_type` gives a file of mostly that type.
constexpr auto kTypes = std::to_array<std::pair<Type, uint32_t>>(
    {{Type::F32, 0}, {Type::F16, 1}, {Type::BF16, 32}, {Type::Q8_0, 7}, {Type::Q4_0, 2}});

Type type_for(const TensorRecipe& recipe, Type wanted) {
  // These are small, and rounding a router or an indexer changes what it picks.
  if (recipe.dims.size() == 1) return Type::F32;
  for (const std::string_view part :
       {".ffn_gate_inp.", ".indexer.", "_conv1d.", "_inject.", "v.patch_embd.", "v.position_embd."}) {
    if (recipe.name.find(part) != std::string::npos) return Type::F32;
  }
  if (recipe.dims[0] % quant::info(wanted).block_values != 0) return Type::F16;
  // Four bits cost the most quality in the tables that the logits come from.
  const bool is_vocabulary = recipe.name == "token_embd.weight" || recipe.name == "output.weight";
  return is_vocabulary && wanted == Type::Q4_0 ? Type::Q8_0 : wanted;
}

void store(gguf::Writer& writer, const gguf::Tensor& tensor, uint64_t first, std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail("The weights for {} hold a NaN or an infinity. The checkpoint is damaged.", tensor.name);
  }
  std::vector<std::byte> bytes(quant::size_of(tensor.type, values.size()));
  quant::encode(tensor.type, values, bytes.data());
  writer.write(tensor, quant::size_of(tensor.type, first), bytes);
}

void write_tensor(gguf::Writer& writer, const gguf::Tensor& tensor, const TensorRecipe& recipe) {
  if (!recipe.values.empty()) return store(writer, tensor, 0, recipe.values);
  std::vector<float> values;
  uint64_t written = 0;
  for (const SourceRange& run : recipe.runs) {
    for (uint64_t done = 0; done < run.count; done += values.size()) {
      values.resize(std::min(kValuesAtOnce, run.count - done));
      run.source->read(run.first + done, values);
      if (recipe.transform != nullptr) std::ranges::transform(values, values.begin(), recipe.transform);
      store(writer, tensor, written, values);
      written += values.size();
    }
  }
}

void write_mapping(const Mapping& mapping, gguf::Metadata metadata, const Conversion& conversion,
                   const Progress& progress) {
  for (const auto& [key, value] : mapping.metadata.entries()) metadata.set(key, value);
  metadata.set("general.name", conversion.name);
  metadata.set("general.quantization_version", kQuantisationVersion);
  for (const auto& [type, file_type] : kTypes) {
    if (type == conversion.type) metadata.set("general.file_type", file_type);
  }

  std::vector<gguf::Tensor> tensors;
  tensors.reserve(mapping.recipes.size());
  for (const TensorRecipe& recipe : mapping.recipes)
    tensors.push_back({recipe.name, type_for(recipe, conversion.type), recipe.dims});
  gguf::Writer writer(conversion.output, metadata, std::move(tensors), progress);
  platform::run_jobs(mapping.recipes.size(),
                     [&](size_t i) { write_tensor(writer, writer.tensors()[i], mapping.recipes[i]); });
  writer.finish();
}

/// A tower is never quantised: it is small, and tensor cores take its 16-bit weights as they are.
void convert_tower(const Config& config, const Checkpoint& checkpoint, Conversion conversion) {
  const std::optional<Mapping> mapping = [&]() -> std::optional<Mapping> {
    try {
      return map_tower(config, checkpoint);
    } catch (const Error& error) {
      log::warning("The vision tower is left out, so the model will take no images. {}", printable(error.what()));
      return std::nullopt;
    }
  }();
  if (!mapping) return;
  conversion.output.replace_filename("mmproj-" + conversion.output.filename().string());
  if (!quant::is_float(conversion.type)) conversion.type = Type::F16;
  write_mapping(*mapping, {{"general.type", "mmproj"}}, conversion, {});
}

}  // namespace

Type conversion_type(std::string_view name) {
  const std::optional<Type> wanted = quant::type_from_name(name);
  std::string supported;
  for (const auto& [type, file_type] : kTypes) {
    if (type == wanted) return type;
    supported.append(supported.empty() ? "" : ", ").append(quant::info(type).name);
  }
  fail<UsageError>("Safetensors cannot be converted to {}. Choose one of {}.", name, supported);
}

void check_not_rotated(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / kRotationManifest)) return;
  fail("This checkpoint's weights need a Hadamard rotation ({}), which Moraine does not support.", kRotationManifest);
}

void convert(const Conversion& conversion, const Progress& progress) {
  const Config config(conversion.folder / "config.json");
  check_architecture(config);
  check_not_rotated(conversion.folder);
  const Checkpoint checkpoint(conversion.folder);
  const Mapping mapping = map_model(config, checkpoint, pools_last_token(conversion.folder));

  gguf::Metadata metadata = read_vocabulary(conversion.folder, config);
  const bool has_tokenizer = metadata.contains("tokenizer.ggml.tokens");
  metadata.set("general.type", "model");
  write_mapping(mapping, std::move(metadata), conversion, progress);
  if (has_tokenizer) convert_tower(config, checkpoint, conversion);
}

}  // namespace moraine::hub
