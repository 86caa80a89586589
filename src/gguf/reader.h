#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor.h"
#include "platform/file.h"

namespace moraine::gguf {

struct Header;

/// An open model: one GGUF file or all the shards of a split one. Threads may share it.
class Reader {
 public:
  /// `path` is a file, any one shard, or a folder that holds one model. Every header is checked against its file's
  /// size before this returns. Throws `Error` with the file's name and the remedy.
  explicit Reader(const std::filesystem::path& path);

  const Metadata& metadata() const { return metadata_; }
  /// In the order of the files.
  std::span<const Tensor> tensors() const { return tensors_; }
  std::span<const platform::InputFile> shards() const { return shards_; }
  /// The first shard's.
  const std::filesystem::path& path() const { return shards_.front().path(); }
  /// Throws `platform::FileChanged` unless every shard is still the file that was opened.
  void check_unchanged() const;

  /// Null if there is none.
  const Tensor* find(std::string_view name) const;
  /// Throws `Error` if there is none.
  const Tensor& tensor(std::string_view name) const;

  /// Fills `to` with the tensor's bytes from `offset` on. Throws `Error` if the file has shrunk since it was opened.
  void read(const Tensor& tensor, uint64_t offset, std::span<std::byte> to) const;
  std::vector<std::byte> read(const Tensor& tensor) const;

 private:
  void add_shard(platform::InputFile file, Header header);

  Metadata metadata_;
  std::vector<Tensor> tensors_;
  std::map<std::string, size_t, std::less<>> positions_;
  std::vector<platform::InputFile> shards_;
};

}  // namespace moraine::gguf
