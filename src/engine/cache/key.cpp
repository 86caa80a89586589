#include "engine/cache/key.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "platform/digest.h"
#include "platform/library.h"

namespace moraine::engine::cache {
namespace {

namespace fs = std::filesystem;

/// Fine-tunes of one model have the same sizes, and a package may give all files one date, but their weights differ.
constexpr uint64_t kSampleBytes = 1024;

std::string size_and_date(const fs::path& file) {
  std::error_code unknown;
  const uintmax_t size = fs::file_size(file, unknown);
  return fmt::format("{} {}\n", size, fs::last_write_time(file, unknown).time_since_epoch().count());
}

/// The program and its GPU modules.
std::set<fs::path> program_files() {
  std::set<fs::path> files = {platform::program_path()};
  std::error_code unknown;
  for (const fs::directory_entry& entry : fs::directory_iterator(files.begin()->parent_path(), unknown)) {
    const fs::path& file = entry.path();
    const bool is_ours = file.filename().string().find("moraine") != std::string::npos;
    if (is_ours && file.extension() == platform::kLibraryExtension) files.insert(file);
  }
  return files;
}

/// All that precedes the tensors.
std::vector<std::byte> header_of(const gguf::Reader& model, int shard) {
  const platform::InputFile& file = model.shards()[shard];
  uint64_t end = file.size();
  for (const gguf::Tensor& tensor : model.tensors()) {
    if (tensor.shard == shard) end = std::min(end, tensor.offset);
  }
  std::vector<std::byte> header(end);
  file.read(0, header);
  return header;
}

}  // namespace

Key derive(const Key& parent, std::span<const std::byte> content) {
  std::vector<std::byte> message(parent.size() + content.size());
  std::ranges::copy(content, std::ranges::copy(std::as_bytes(std::span(parent)), message.begin()).out);
  return platform::sha256(message);
}

Key fingerprint(const gguf::Reader& model, Key key) {
  for (int shard = 0; shard < std::ssize(model.shards()); ++shard) key = derive(key, header_of(model, shard));
  for (const gguf::Tensor& tensor : model.tensors()) {
    std::vector<std::byte> sample(std::min(kSampleBytes, tensor.bytes()));
    model.read(tensor, (tensor.bytes() - sample.size()) / 2, sample);
    key = derive(key, sample);
  }
  model.check_unchanged();
  return key;
}

Key root_key(const gguf::Reader& model, std::string_view device, compute::KvType kv_type) {
  std::string identity = fmt::format("{}\n{}\n{}\n", MORAINE_VERSION, device, static_cast<int>(kv_type));
  for (const fs::path& file : program_files()) identity += size_and_date(file);
  // Hashing a whole model would take longer than loading it.
  for (const platform::InputFile& shard : model.shards())
    identity += fmt::format("{} {} {}\n", shard.size(), shard.version().modified, shard.version().changed);

  return fingerprint(model, derive({}, std::as_bytes(std::span(identity))));
}

}  // namespace moraine::engine::cache
