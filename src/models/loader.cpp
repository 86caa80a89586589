#include "models/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "base/units.h"
#include "experts/cache.h"
#include "experts/mailbox.h"
#include "experts/uploader.h"
#include "models/matrix_scales.h"
#include "plan/pass_buffers.h"
#include "platform/pages.h"
#include "quant/convert.h"

namespace moraine::models {
namespace {

constexpr size_t kStagingBytes = 8 * kMiB;
/// What a dense matrix of F8_E4M3 is loaded as. It holds each value exactly.
constexpr quant::Type kWidenedType = quant::Type::BF16;
constexpr int kMaxBlocks = 4096;
constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxContext = 1 << 24;  // Positions are exact in a float up to here.

int read_vocabulary(const gguf::Reader& file) {
  const uint64_t rows = file.tensor("token_embd.weight").dim(1);
  if (rows < 1 || rows > kMaxVocabulary) {
    fail("token_embd.weight has {} rows, but must have from 1 to {}.", rows, kMaxVocabulary);
  }
  return Keys(file.metadata()).size("vocab_size_unpadded", static_cast<int>(rows), static_cast<int>(rows));
}

int read_trunk_layers(const Keys& keys, int blocks) {
  constexpr std::string_view kKey = "nextn_predict_layers";
  return keys.get(kKey, 0) == 0 ? blocks : blocks - keys.size(kKey, blocks - 1);
}

/// Ollama keeps a vision tower and an unconverted draft head in the model's file. The scales are for a KV cache in FP8.
bool is_idle(const gguf::Tensor& tensor) {
  const std::string& name = tensor.name;
  return name.starts_with("v.") || name.starts_with("mm.") || name.starts_with("mtp.") ||
         name.ends_with(".attn_k.k_scale") || name.ends_with(".attn_v.v_scale");
}

/// Writers differ on whether they keep axes of length 1.
bool has_shape(const gguf::Tensor& tensor, std::initializer_list<int64_t> dims) {
  std::vector<uint64_t> expected(dims.begin(), dims.end());
  std::vector<uint64_t> actual = tensor.dims;
  expected.resize(4, 1);
  actual.resize(4, 1);
  return actual == expected;
}

}  // namespace

std::string in_layer(int layer, std::string_view name) { return fmt::format("blk.{}.{}", layer, name); }

Loader::Loader(const gguf::Reader& file, compute::KvType kv_type, std::span<const DeviceLayers> device_map,
               OnRead on_read)
    : file_(&file),
      keys_(std::make_unique<Keys>(file.metadata())),
      kv_type_(kv_type),
      device_map_(device_map),
      device_(device_map.empty() ? nullptr : device_map.back().device),
      on_read_(std::move(on_read)),
      blocks_(keys_->size("block_count", kMaxBlocks)),
      layers_(read_trunk_layers(*keys_, blocks_)),
      epsilon_(keys_->positive("attention.layer_norm_rms_epsilon")) {
  layout_.width = keys_->size("embedding_length", kMaxWidth);
  layout_.vocabulary = read_vocabulary(file);
  layout_.context = keys_->size("context_length", kMaxContext);
  layout_.layers.resize(layers_);
  for (const DeviceLayers& share : device_map | std::views::reverse) {
    if (!staging_ && share.device != nullptr) staging_ = share.device->allocate_host(kStagingBytes);
  }
}

void Loader::for_each_layer(const std::function<void(int index)>& load) {
  const DeviceLayers everywhere = {nullptr, layers_};
  int index = 0;
  for (const DeviceLayers& share : device_map_.empty() ? std::span(&everywhere, 1) : device_map_) {
    device_ = share.device;
    on_device_ = {};
    expert_layers_on_device_ = 0;
    for (const int end = index + share.layers; index < end; ++index) {
      sizes_ = &layout_.layers[index];
      load(index);
      on_device_ += *sizes_;
    }
  }
  sizes_ = &layout_.head;
}

const gguf::Tensor& Loader::claim(const std::string& name, std::initializer_list<int64_t> dims) {
  const gguf::Tensor& tensor = file_->tensor(name);
  if (!has_shape(tensor, dims)) {
    fail("{} has the shape [{}], but the model's metadata calls for [{}].", name, fmt::join(tensor.dims, ", "),
         fmt::join(dims, ", "));
  }
  used_.insert(&tensor);
  return tensor;
}

compute::Matrix Loader::matrix(const std::string& name, int in, int out) {
  const RowRange all[] = {{0, out}};
  return gather(claim(name, {in, out}), all);
}

compute::Matrix Loader::output_matrix(const std::string& name) {
  const RowRange tokens[] = {{0, vocabulary()}};
  return gather(claim(name, {width(), static_cast<int64_t>(file_->tensor("token_embd.weight").dim(1))}), tokens);
}

void Loader::matrices(const std::string& fused, int in, std::initializer_list<Part> parts) {
  if (!has(fused)) {
    for (const Part& part : parts) part.matrix = matrix(part.name, in, part.out);
    return;
  }
  int64_t rows = 0;
  for (const Part& part : parts) rows += part.out;
  const gguf::Tensor& tensor = claim(fused, {in, rows});
  RowRange range = {0, 0};
  for (const Part& part : parts) {
    range = {range.first + range.count, part.out};
    part.matrix = gather(tensor, {&range, 1});
  }
}

compute::Matrix Loader::gather(const gguf::Tensor& tensor, std::span<const RowRange> ranges) {
  const quant::Type type = tensor.type == quant::Type::F8_E4M3 ? kWidenedType : tensor.type;
  require_kernels(tensor, type);
  const uint64_t row_bytes = quant::size_of(type, tensor.dim(0));
  int64_t rows = 0;
  const float scale = matrix_scales(*this, tensor, 1)[0];
  for (const RowRange& range : ranges) {
    rows += range.count;
    if (range.other != nullptr && matrix_scales(*this, *range.other, 1)[0] != scale)
      fail("{} and {} must have the same scale.", tensor.name, range.other->name);
  }
  std::byte* const data = allocate(rows * row_bytes);
  sizes_->products += rows * tensor.dim(0);
  uint64_t filled = 0;
  for (const RowRange& range : ranges) {
    const gguf::Tensor& source = range.other != nullptr ? *range.other : tensor;
    const uint64_t bytes = range.count * row_bytes;
    if (device_ && type == tensor.type) copy(source, range.first * row_bytes, bytes, data + filled);
    if (device_ && type != tensor.type) widen(source, range, data + filled);
    filled += bytes;
    count_read(range.count * source.row_bytes());
  }
  return {data, type, static_cast<int>(tensor.dim(0)), static_cast<int>(rows), scale};
}

std::vector<float> Loader::host_floats(const std::string& name, std::initializer_list<int64_t> dims) {
  const gguf::Tensor& tensor = claim(name, dims);
  std::vector<float> values(tensor.values());
  // Those outside the layers may serve any of them, or the embedding, even where the head is on another rank.
  if (device_ || (sizes_ == &layout_.head && !device_map_.empty()))
    quant::decode(tensor.type, file_->read(tensor).data(), values);
  count_read(tensor.bytes());
  return values;
}

const float* Loader::floats(const std::string& name, std::initializer_list<int64_t> dims) {
  return upload(host_floats(name, dims));
}

const std::byte* Loader::upload_bytes(std::span<const std::byte> values) {
  std::byte* const data = allocate(values.size_bytes());
  if (device_) device_->upload(data, values.data(), values.size_bytes());
  return data;
}

const std::byte* Loader::host_copy(const gguf::Tensor& tensor, bool reads) {
  need_host_memory(tensor.bytes());
  std::byte* data = nullptr;
  if (reads) {
    data = memory_.emplace_back(platform::allocate_pages(tensor.bytes())).get();
    file_->read(tensor, 0, {data, tensor.bytes()});
  }
  count_read(tensor.bytes());
  return data;
}

compute::Matrix Loader::host_matrix(const std::string& name, int in, int out) {
  const gguf::Tensor& tensor = claim(name, {in, out});
  return {host_copy(tensor), tensor.type, in, out};
}

compute::Matrix Loader::embedding(bool has_draft_head) {
  const std::string name = "token_embd.weight";
  const auto padded = static_cast<int>(file_->tensor(name).dim(1));
  const gguf::Tensor& tensor = claim(name, {width(), padded});
  layout_.embedding_bytes = tensor.bytes();
  const bool is_needed = !device_map_.empty() && (device_map_.front().device != nullptr || has_draft_head);
  return {host_copy(tensor, is_needed), tensor.type, width(), padded};
}

float* Loader::step_rows(int row_width) {
  return reinterpret_cast<float*>(allocate(sizeof(float) * compute::kNarrowStepRows * row_width));
}

compute::Rows Loader::staging_rows(int count, int row_width) {
  const size_t bytes = sizeof(float) * count * row_width;
  need_host_memory(bytes);
  std::byte* const data = device_ ? memory_.emplace_back(device_->allocate_host(bytes)).get() : nullptr;
  return {reinterpret_cast<float*>(data), count, row_width};
}

void Loader::repeat_layer(int passes) {
  sizes_->products *= passes;
  sizes_->selected_bytes *= passes;
  layout_.expert_layers.back().passes = passes;
}

size_t Loader::add_to_page(size_t bytes) {
  return on_device_.page_bytes + std::exchange(sizes_->page_bytes, sizes_->page_bytes + plan::aligned(bytes));
}

size_t Loader::add_to_recurrent_state(size_t bytes) {
  return on_device_.recurrent_bytes +
         std::exchange(sizes_->recurrent_bytes, sizes_->recurrent_bytes + plan::aligned(bytes));
}

int Loader::add_expert_layer(experts::Layer layer) {
  layer.drafts = loads_draft_head_;
  if (layer.drafts) layer.block = layers_ - 1;
  sizes_->expert_bytes += layer.bytes();
  if (!layer.drafts) sizes_->selected_bytes += layer.used * layer.shape.bytes;
  sizes_->products += uint64_t{3} * layer.used * layer.shape.width * layer.shape.hidden;
  layout_.expert_layers.push_back(std::move(layer));
  return expert_layers_on_device_++;
}

void Loader::require_all_used() const {
  const auto is_drafter = [&](const gguf::Tensor& tensor) {
    for (int block = layers_; block < blocks_; ++block) {
      if (tensor.name.starts_with(in_layer(block, ""))) return true;
    }
    return false;
  };
  for (const gguf::Tensor& tensor : file_->tensors()) {
    if (used_.contains(&tensor) || is_drafter(tensor) || is_idle(tensor)) continue;
    fail("This model has {} {}, which Moraine's {} does not support.",
         tensor.name.ends_with(".bias") ? "the bias" : "the tensor", printable(tensor.name), keys_->architecture());
  }
}

void Loader::turn_to_draft_head(const gguf::Reader& file) {
  auto keys = std::make_unique<const Keys>(file.metadata());
  const int head_width = keys->size("embedding_length", kMaxWidth);
  if (head_width != width()) fail("Its width is {}, not {}.", head_width, width());
  keys->require_multiple("embedding_length", width(), quant::kGroupValues);
  if (file.find("token_embd.weight") != nullptr && read_vocabulary(file) != vocabulary())
    fail("Its vocabulary has {} tokens, not {}.", read_vocabulary(file), vocabulary());
  file_ = &file;
  keys_ = std::move(keys);
  epsilon_ = keys_->positive("attention.layer_norm_rms_epsilon");
  loads_draft_head_ = true;
}

Layout Loader::take_layout() {
  layout_.head.products = 0;  // A prompt needs the logits of its last row only.
  layout_.least_cache_bytes = experts::Cache::least_bytes(layout_.expert_layers);
  layout_.exchange_bytes = experts::Mailbox::size(layout_.expert_layers, plan::kMaxPromptChunk) +
                           experts::Uploader::size(layout_.expert_layers);
  return std::move(layout_);
}

std::byte* Loader::allocate(size_t bytes) {
  bytes = plan::aligned(std::max<size_t>(bytes, 1));  // Even an empty tensor has an address of its own.
  sizes_->dense_bytes += bytes;
  if (loads_draft_head_) layout_.resting_bytes += bytes;
  if (device_ == nullptr) return compute::Scratch::placeholder();
  return memory_.emplace_back(device_->allocate(bytes, compute::Lifetime::kModel)).get();
}

void Loader::copy(const gguf::Tensor& tensor, uint64_t offset, uint64_t bytes, std::byte* to) {
  for (uint64_t done = 0; done < bytes; done += kStagingBytes) {
    const size_t piece = std::min<uint64_t>(kStagingBytes, bytes - done);
    file_->read(tensor, offset + done, {staging_.get(), piece});
    device_->upload(to + done, staging_.get(), piece);
  }
}

void Loader::widen(const gguf::Tensor& tensor, const RowRange& range, std::byte* to) {
  constexpr uint64_t kValuesAtOnce = kStagingBytes / sizeof(float);
  const uint64_t count = range.count * tensor.dim(0);
  std::vector<float> values;
  for (uint64_t done = 0; done < count; done += values.size()) {
    values.resize(std::min(kValuesAtOnce, count - done));
    file_->read(tensor, range.first * tensor.dim(0) + done, {staging_.get(), values.size()});  // A byte a value.
    quant::decode(tensor.type, staging_.get(), values);
    quant::encode(kWidenedType, values, staging_.get());
    device_->upload(to + quant::size_of(kWidenedType, done), staging_.get(),
                    quant::size_of(kWidenedType, values.size()));
  }
}

void Loader::count_read(uint64_t bytes) {
  layout_.dense_file_bytes += bytes;
  if (on_read_) on_read_(layout_.dense_file_bytes);
}

}  // namespace moraine::models
