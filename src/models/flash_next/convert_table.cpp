#include "models/flash_next/convert_table.h"

#include <fmt/core.h>

namespace moraine::hub::flash_next {
namespace {

/// The published checkpoint cuts the table into numbered parts.
std::vector<std::string> parts_of(const Mapping& mapping, const std::string& table) {
  const auto part = [&](size_t index) { return fmt::format("{}.shard_{}.weight", table, index); };
  std::vector<std::string> parts;
  while (mapping.has(part(parts.size()))) parts.push_back(part(parts.size()));
  if (parts.empty()) parts.push_back(table + ".weight");
  return parts;
}

}  // namespace

void map_ngram_table(const Config& config, Mapping& mapping, uint32_t layer) {
  const uint32_t longest = config.size("ngram_size", 3);
  const uint32_t heads_each = config.size("heads_per_ngram", 8);
  const uint64_t heads = uint64_t{longest - 1} * heads_each;
  const uint32_t width = config.size("hidden_size");
  config.refuse_if(config.size("ple_embed_dim", width) != width, "a ple_embed_dim other than its hidden_size");
  config.refuse_if(heads == 0 || width % heads != 0, "n-gram heads that do not divide its hidden_size");
  const std::vector<uint32_t> boundaries = config.indices("eos_token_id");
  config.refuse_if(boundaries.empty(), "an n-gram table and no eos_token_id");
  const uint64_t row = width / heads;

  const std::string from = fmt::format("model.layers.{}.ple.ple_embedding.", layer);
  const std::vector<uint64_t>& offsets = mapping.take_integers(from + "ngram_heads_offsets", heads);
  const std::vector<uint64_t>& sizes = mapping.take_integers(from + "ngram_heads_vocab_sizes", heads);
  mapping.set("embedding_length_per_layer_input", static_cast<uint32_t>(row));
  mapping.set("ple.layers", std::vector{static_cast<int32_t>(layer)});
  mapping.set("ple.ngram_size", longest);
  mapping.set("ple.heads_per_ngram", heads_each);
  mapping.set("ple.conv_kernel", config.size("ple_conv_kernel_size", 4));
  mapping.set("ple.eos_token_id", boundaries.front());
  mapping.set("ple.layer_multipliers", mapping.take_integers(from + "layer_multipliers", longest));
  mapping.set("ple.head_offsets", offsets);
  mapping.set("ple.head_vocab_sizes", sizes);

  TensorRecipe& table = mapping.add("per_layer_token_embd.weight", {row, 0});
  for (const std::string& part : parts_of(mapping, from + "ngram_embedding")) {
    const uint64_t rows = mapping.rows_of(part);
    table.add_rows(mapping.take(part, {row, rows}), 0, rows);
    table.dims[1] += rows;
  }
  const uint64_t rows = table.dims[1];
  config.refuse_if(sizes.back() > rows || offsets.back() > rows - sizes.back(), "a part of its n-gram table missing");
}

}  // namespace moraine::hub::flash_next
