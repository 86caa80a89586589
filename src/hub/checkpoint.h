#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "platform/file.h"
#include "quant/type.h"

namespace moraine::hub {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kWeightsIndex = "model.safetensors.index.json";

/// A tensor of F32, F16 or BF16 values in a safetensors file.
struct StoredTensor {
  quant::Type type;
  std::vector<uint64_t> dims;  ///< The fastest first, as in GGUF.
  const platform::InputFile* file;
  uint64_t offset;

  void read(uint64_t first_value, std::span<float> to) const;
};

/// The weights in a model's folder, in one safetensors file or in those that an index lists.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  /// The short vectors of 64-bit integers, which are constants and not weights.
  const std::map<std::string, std::vector<uint64_t>>& integers() const { return integers_; }

 private:
  void add_file(const std::filesystem::path& path);

  std::deque<platform::InputFile> files_;
  std::map<std::string, StoredTensor> tensors_;
  std::map<std::string, std::vector<uint64_t>> integers_;
};

/// The files that an index names. They lie beside it.
std::vector<std::string> indexed_files(const std::filesystem::path& index);

}  // namespace moraine::hub
