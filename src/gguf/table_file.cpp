#include "gguf/table_file.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "gguf/header.h"
#include "platform/file.h"

namespace moraine::gguf {

std::optional<ShardName> table_shard_in(std::string_view start) {
  if (start.find(kTableTensor) == std::string_view::npos) return std::nullopt;
  // The file is taken to go on without end, so that one that is cut short is recognised and can be named as such.
  const auto read = [start](uint64_t offset, std::span<std::byte> to) {
    const std::string_view known = start.substr(std::min<uint64_t>(offset, start.size()), to.size());
    std::ranges::fill(to, std::byte{0});
    std::ranges::copy(std::as_bytes(std::span(known)), to.begin());
  };
  try {
    const Header header = parse_header(Source{"The file", Source::kEndless, read});
    if (header.shard == 0 || header.tensors.size() != 1 || header.tensors[0].name != kTableTensor) return std::nullopt;
    return ShardName{"", header.shard, header.shard_count};
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<ShardName> table_shard_at(const std::filesystem::path& path) {
  try {
    const platform::InputFile file(path);
    std::string start(std::min<uint64_t>(file.size(), kTableHeaderBytes), '\0');
    file.read(0, std::as_writable_bytes(std::span(start)));
    return table_shard_in(start);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool may_name_table(std::string_view file_name) { return is_model_file(file_name) && !parse_shard_name(file_name); }

}  // namespace moraine::gguf
