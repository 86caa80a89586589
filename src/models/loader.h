#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compute/device.h"
#include "gguf/reader.h"
#include "models/keys.h"
#include "models/layout.h"

namespace moraine::models {

/// The full name of a layer's tensor.
std::string in_layer(int layer, std::string_view name);

/// Consecutive rows of a matrix.
struct RowRange {
  int64_t first;
  int64_t count;
  const gguf::Tensor* other = nullptr;  ///< To take them from instead. It has the same type and row length.
};

/// An entry of a device map: the device of the next so many layers, or null if another rank has them.
struct DeviceLayers {
  compute::Device* device;
  int layers;
};

/// Hands a model's blocks their weights, after checking each shape, and adds up what the blocks take.
///
/// A model is built twice by the same code: without a device map, which yields its layout and weights that exist only
/// as addresses, and then for real. So the plan cannot disagree with what is loaded, and a bad file fails before the
/// slow part.
class Loader {
 public:
  using OnRead = std::function<void(uint64_t bytes_so_far)>;

  struct Part {
    std::string name;
    int out;
    compute::Matrix& matrix;  ///< Receives it.
  };

  /// `file` must outlive the layout's expert layers.
  Loader(const gguf::Reader& file, compute::KvType kv_type, std::span<const DeviceLayers> device_map = {},
         OnRead on_read = {});

  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  const Keys& keys() const { return *keys_; }
  const gguf::Reader& file() const { return *file_; }
  compute::KvType kv_type() const { return kv_type_; }
  int width() const { return layout_.width; }
  int row_width() const { return layout_.row_width(); }
  int vocabulary() const { return layout_.vocabulary; }
  /// Without the blocks that only predict further tokens.
  int layers() const { return layers_; }
  float epsilon() const { return epsilon_; }
  bool has(const std::string& name) const { return file_->find(name) != nullptr; }

  /// Calls `load` for each layer in turn, with the loader set to that layer's device. What is loaded at any other time
  /// goes with the head.
  void for_each_layer(const std::function<void(int index)>& load);

  /// Checks a tensor's shape and marks it as used, without reading it.
  const gguf::Tensor& claim(const std::string& name, std::initializer_list<int64_t> dims);
  /// Marks a tensor as used if there is one, since the result does not depend on it.
  void ignore(const std::string& name) { used_.insert(file_->find(name)); }
  compute::Matrix matrix(const std::string& name, int in, int out);
  /// A matrix with a row for each token, without the padding that may follow them.
  compute::Matrix output_matrix(const std::string& name);
  /// Matrices with the same input. Some files hold them as one, called `fused`.
  void matrices(const std::string& fused, int in, std::initializer_list<Part> parts);
  /// The matrix that is made of some rows of a claimed tensor.
  compute::Matrix gather(const gguf::Tensor& tensor, std::span<const RowRange> ranges);
  /// A small tensor of any type as floats, on the host or on the device.
  std::vector<float> host_floats(const std::string& name, std::initializer_list<int64_t> dims);
  const float* floats(const std::string& name, std::initializer_list<int64_t> dims);
  const float* upload(std::span<const float> values) { return upload_as(values); }
  template <class T>
  const T* upload_as(std::span<const T> values) {
    return reinterpret_cast<const T*>(upload_bytes(std::as_bytes(values)));
  }
  /// A tensor as it lies in the file, in host memory.
  const std::byte* host_copy(const gguf::Tensor& tensor) { return host_copy(tensor, device_ != nullptr); }
  compute::Matrix host_matrix(const std::string& name, int in, int out);
  /// The token embeddings, likewise. Only a rank with the first layer or a draft head reads them.
  compute::Matrix embedding(bool has_draft_head);
  /// Device memory for a narrow step's rows that outlives the step.
  float* step_rows(int row_width);
  /// Host memory for `Device::bring`.
  compute::Rows staging_rows(int count, int row_width);
  /// Notes RAM that a block takes for itself.
  void need_host_memory(uint64_t bytes) { layout_.host_bytes += bytes; }

  /// For a model whose rows carry more than one vector from layer to layer. Call it first.
  void set_row_width(int row_width) { layout_.extra_width = row_width - width(); }
  /// Keeps the layer that is being loaded on the device of the one before.
  void join_to_previous_layer() { sizes_->joined = true; }

  /// Counts what has been loaded of the layer so far for so many passes of each row.
  void repeat_layer(int passes);
  /// Each reserves a block's part, and returns its offset in this device's KV page or recurrent state, or its index
  /// among this device's expert layers.
  size_t add_to_page(size_t bytes);
  size_t add_to_recurrent_state(size_t bytes);
  int add_expert_layer(experts::Layer layer);

  /// Refuses a file with tensors that no block took: they would change the result in a way that we do not know.
  void require_all_used() const;
  /// What is loaded from now on is a draft head, and comes from `file`. Throws `Error` unless that has the model's
  /// width and vocabulary.
  void turn_to_draft_head(const gguf::Reader& file);
  const std::vector<experts::Layer>& expert_layers() const { return layout_.expert_layers; }
  Layout take_layout();
  std::vector<compute::Buffer> take_memory() { return std::move(memory_); }

 private:
  const std::byte* host_copy(const gguf::Tensor& tensor, bool reads);
  std::byte* allocate(size_t bytes);
  const std::byte* upload_bytes(std::span<const std::byte> values);
  void copy(const gguf::Tensor& tensor, uint64_t offset, uint64_t bytes, std::byte* to);
  void widen(const gguf::Tensor& tensor, const RowRange& range, std::byte* to);
  void count_read(uint64_t bytes);

  const gguf::Reader* file_;
  std::unique_ptr<const Keys> keys_;
  bool loads_draft_head_ = false;
  compute::KvType kv_type_;
  std::span<const DeviceLayers> device_map_;
  compute::Device* device_;
  OnRead on_read_;
  compute::Buffer staging_;
  int blocks_;
  int layers_;
  float epsilon_;
  Layout layout_;
  plan::LayerSizes* sizes_ = &layout_.head;  ///< Of what is being loaded.
  plan::LayerSizes on_device_;               ///< Of the present device's layers so far.
  int expert_layers_on_device_ = 0;
  std::set<const gguf::Tensor*> used_;
  std::vector<compute::Buffer> memory_;
};

}  // namespace moraine::models
