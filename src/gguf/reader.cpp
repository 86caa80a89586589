#include "gguf/reader.h"

#include <utility>

#include "base/error.h"
#include "gguf/format.h"
#include "gguf/header.h"
#include "gguf/names.h"
#include "gguf/table_file.h"

namespace moraine::gguf {
namespace {

namespace fs = std::filesystem;

Header read_header(const platform::InputFile& file) {
  const auto read = [&file](uint64_t offset, std::span<std::byte> to) { file.read(offset, to); };
  return parse_header(Source{file.path().string(), file.size(), read});
}

void check_position(const platform::InputFile& file, const Header& header, const ShardName& name) {
  if (header.shard == name.shard && header.shard_count == name.count) return;
  fail("{} holds shard {} of {}, which is not what its name says. Download it again.", file.path().string(),
       header.shard + 1, header.shard_count);
}

}  // namespace

Reader::Reader(const fs::path& path) {
  std::error_code unknown;
  platform::InputFile given(fs::is_directory(path, unknown) ? find_model_in(path) : path);
  Header given_header = read_header(given);
  if (given_header.shard_count == 1) {
    add_shard(std::move(given), std::move(given_header));
    return;
  }

  std::optional<ShardName> name = parse_shard_name(given.path().filename().string());
  if (!name && table_shard_at(given.path())) {
    fail("{} holds only a model's table of n-grams. Name one of the model's other shards.", given.path().string());
  }
  if (!name) {
    fail("{} is one shard of a split model and has been renamed. Name it like {}, with the others beside it.",
         given.path().string(), ShardName{"NAME", given_header.shard, given_header.shard_count}.file_name());
  }
  check_position(given, given_header, *name);
  for (name->shard = 0; name->shard < name->count; ++name->shard) {
    platform::InputFile file(find_shard_in(given.path().parent_path(), *name));
    Header header = read_header(file);
    check_position(file, header, *name);
    add_shard(std::move(file), std::move(header));
  }
  if (const auto expected = metadata_.get<uint64_t>(kTensorCountKey, tensors_.size()); expected != tensors_.size()) {
    fail("The shards of {} hold {} tensors and should hold {}. They come from different uploads: download all again.",
         this->path().string(), tensors_.size(), expected);
  }
}

void Reader::add_shard(platform::InputFile file, Header header) {
  if (shards_.empty()) metadata_ = std::move(header.metadata);
  for (Tensor& tensor : header.tensors) {
    if (!positions_.emplace(tensor.name, tensors_.size()).second) {
      fail("{} repeats the tensor {}. It is damaged or from another upload than the other shards: download it again.",
           file.path().string(), tensor.name);
    }
    tensor.shard = header.shard;
    tensors_.push_back(std::move(tensor));
  }
  shards_.push_back(std::move(file));
}

void Reader::check_unchanged() const {
  for (const platform::InputFile& shard : shards_) shard.check_unchanged();
}

const Tensor* Reader::find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &tensors_[found->second];
}

const Tensor& Reader::tensor(std::string_view name) const {
  const Tensor* found = find(name);
  if (found == nullptr) fail("{} lacks the tensor {}. It is damaged or was converted wrongly.", path().string(), name);
  return *found;
}

void Reader::read(const Tensor& tensor, uint64_t offset, std::span<std::byte> to) const {
  if (!tensor.holds(offset, to.size())) {
    fail("Cannot read {} bytes at {} from tensor {}, which has {}.", to.size(), offset, tensor.name, tensor.bytes());
  }
  shards_.at(tensor.shard).read(tensor.offset + offset, to);
}

std::vector<std::byte> Reader::read(const Tensor& tensor) const {
  std::vector<std::byte> bytes(tensor.bytes());
  read(tensor, 0, bytes);
  return bytes;
}

}  // namespace moraine::gguf
