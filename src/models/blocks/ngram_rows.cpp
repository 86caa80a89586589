#include "models/blocks/ngram_rows.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "models/matrix_scales.h"

namespace moraine::models {
namespace {

constexpr int kMaxHeadsPerOrder = 64;
constexpr int kMaxRowWidth = 4096;
constexpr int kLongestChunk = 16384;

std::vector<uint64_t> share_of(const Keys& keys, std::string_view key, int count, int module, int modules) {
  const auto all = keys.get(key, std::vector<uint64_t>());
  if (std::ssize(all) != count * modules)
    fail("{} has {} entries, but must have {}.", keys.name(key), all.size(), count * modules);
  return {all.begin() + module * count, all.begin() + (module + 1) * count};
}

}  // namespace

std::vector<int> ngram_layers(const Loader& loader) {
  constexpr std::string_view kKey = "ple.layers";
  const auto layers = loader.keys().get(kKey, std::vector<int>());
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i] <= (i == 0 ? -1 : layers[i - 1]) || layers[i] >= loader.layers())
      fail("{} must list layers from 0 to {}, in rising order.", loader.keys().name(kKey), loader.layers() - 1);
  }
  return layers;
}

NGramRows::NGramRows(Loader& loader, int module, int modules, Spelling spelling) : spelling_(std::move(spelling)) {
  const Keys& keys = loader.keys();
  const int tokens = keys.size("ple.ngram_size", std::tuple_size_v<Recent>);
  if (tokens < 2) keys.refuse("ple.ngram_size", "a table of single tokens");
  const int heads = (tokens - 1) * keys.size("ple.heads_per_ngram", kMaxHeadsPerOrder);
  multipliers_ = share_of(keys, "ple.layer_multipliers", tokens, module, modules);
  sizes_ = share_of(keys, "ple.head_vocab_sizes", heads, module, modules);
  offsets_ = share_of(keys, "ple.head_offsets", heads, module, modules);

  const std::string name = "per_layer_token_embd.weight";
  const uint64_t height = loader.file().tensor(name).dim(1);
  const int row_width = keys.size("embedding_length_per_layer_input", kMaxRowWidth);
  const gguf::Tensor& tensor = loader.claim(name, {row_width, static_cast<int64_t>(height)});
  for (int head = 0; head < heads; ++head) {
    if (sizes_[head] == 0 || sizes_[head] > height || offsets_[head] > height - sizes_[head]) {
      fail("{} has {} rows, but {} asks for {} from row {} on.", name, height, keys.name("ple.head_vocab_sizes"),
           sizes_[head], offsets_[head]);
    }
  }
  width_ = heads * row_width;
  loader.need_host_memory(uint64_t{kLongestChunk} * heads * (tensor.row_bytes() + 2 * sizeof(uint64_t)));
  table_ = std::make_shared<Table>(loader, tensor, heads, matrix_scales(loader, tensor, 1)[0]);
}

void NGramRows::announce(const Announcement& tokens) const {
  table_->request(rows_for(tokens.rows), rows_for(tokens.upcoming));
}

compute::Operand NGramRows::take(const Pass& pass) const {
  const compute::Operand rows = pass.operand(width());
  table_->take(pass, rows);
  return rows;
}

std::vector<uint64_t> NGramRows::rows_for(std::span<const Recent> tokens) const {
  const size_t heads_per_order = sizes_.size() / (order() - 1);
  std::vector<uint64_t> rows;
  rows.reserve(tokens.size() * sizes_.size());
  for (const Recent& recent : tokens) {
    const Recent spelled = spelling_(recent);
    uint64_t hash = spelled[0] * multipliers_[0];
    for (size_t head = 0; head < sizes_.size(); ++head) {
      const size_t back = 1 + head / heads_per_order;
      if (head % heads_per_order == 0) hash ^= spelled[back] * multipliers_[back];
      rows.push_back(offsets_[head] + hash % sizes_[head]);
    }
  }
  return rows;
}

}  // namespace moraine::models
