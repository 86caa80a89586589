#include "gguf/header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <utility>

#include "base/error.h"
#include "base/portable.h"
#include "base/units.h"
#include "gguf/diagnosis.h"
#include "gguf/format.h"

namespace moraine::gguf {
namespace {

constexpr uint64_t kMostKeys = 1 << 16;
constexpr uint64_t kMostTensors = 1 << 18;
constexpr uint64_t kMostElements = 1 << 22;
constexpr uint64_t kLongestName = 1024;
constexpr uint64_t kLongestString = 64 * kMiB;
constexpr uint64_t kLargestAlignment = 2 * kMiB;
constexpr uint64_t kLargestDim = INT_MAX;
constexpr uint64_t kLargestExtent = uint64_t{1} << 48;  // Of values or of an offset, so that no sum overflows.

template <class T>
T read_as(Cursor& cursor) {
  if constexpr (std::is_same_v<T, std::string>) {
    return cursor.string(kLongestString);
  } else if constexpr (std::is_same_v<T, bool>) {
    return cursor.number<uint8_t>() != 0;
  } else if constexpr (kIsArray<T>) {
    using Element = typename T::value_type;
    const uint64_t count = cursor.count("elements for an array", std::min(sizeof(Element), size_t{8}), kMostElements);
    T array;
    array.reserve(count);
    for (uint64_t i = 0; i < count; ++i) array.push_back(read_as<Element>(cursor));
    return array;
  } else {
    return cursor.number<T>();
  }
}

template <size_t... Index>
constexpr auto value_readers(std::index_sequence<Index...>) {
  return std::array<Value (*)(Cursor&), sizeof...(Index)>{
      [](Cursor& cursor) -> Value { return read_as<std::variant_alternative_t<Index, Value>>(cursor); }...};
}

Value read_value(Cursor& cursor, const std::string& key) {
  static constexpr auto kReaders = value_readers(std::make_index_sequence<std::variant_size_v<Value>>());
  auto id = cursor.number<uint32_t>();
  const bool is_array = id == kArrayId;
  if (is_array) id = cursor.number<uint32_t>();
  if (id == kArrayId) fail("{}: the key {} holds nested arrays, which are not supported.", cursor.name(), key);
  if (scalar_of_id(id) >= kScalarTypes) cursor.damaged(fmt::format("the key {} has the unknown type {}", key, id));
  return kReaders[scalar_of_id(id) + (is_array ? kScalarTypes : 0)](cursor);
}

Metadata read_metadata(Cursor& cursor, uint64_t count) {
  Metadata metadata;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string key = cursor.string(kLongestName);
    if (metadata.contains(key)) cursor.damaged(fmt::format("the key \"{}\" occurs twice", key));
    metadata.set(key, read_value(cursor, key));
  }
  return metadata;
}

Tensor read_tensor(Cursor& cursor) {
  Tensor tensor{.name = cursor.string(kLongestName)};
  const auto refuse = [&](std::string_view fault) { cursor.damaged(fmt::format("tensor {} {}", tensor.name, fault)); };
  const auto rank = cursor.number<uint32_t>();
  if (rank < 1 || rank > kMostDims) refuse(fmt::format("has {} dimensions", rank));
  uint64_t values = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const uint64_t dim = tensor.dims.emplace_back(cursor.number<uint64_t>());
    if (dim < 1 || dim > std::min(kLargestDim, kLargestExtent / values)) {
      refuse(fmt::format("has the impossible dimension {}", dim));
    }
    values *= dim;
  }
  const auto id = cursor.number<uint32_t>();
  const std::optional<quant::Type> type = quant::type_from_id(id);
  if (!type) fail_for_type(cursor.name(), tensor.name, id);
  tensor.type = *type;
  if (const quant::TypeInfo& format = quant::info(*type); tensor.dim(0) % format.block_values != 0) {
    refuse(fmt::format("has rows of {} values, which are not whole {} blocks", tensor.dim(0), format.name));
  }
  tensor.offset = cursor.number<uint64_t>();
  if (tensor.offset > kLargestExtent) refuse(fmt::format("has the impossible offset {}", tensor.offset));
  return tensor;
}

void read_signature(Cursor& cursor, const Source& source) {
  std::string start(std::min<uint64_t>(source.size, 256), '\0');
  source.read(0, std::as_writable_bytes(std::span(start)));
  if (!start.starts_with(kMagic)) fail_for_content(source.name, start);
  cursor.number<uint32_t>();
  // Version 3 differs from 2 only in allowing big-endian files.
  if (const auto version = cursor.number<uint32_t>(); version != 2 && version != kVersion) {
    fail_for_version(source.name, version);
  }
}

/// Type 43 is F8_E4M3 in llama.cpp and MXFP8 in Unsloth's DeepSeek-V4.1. Only the `room` that the file gives the tensor
/// tells them apart: MXFP8 takes one byte more for every 32.
void settle_type_43(const Cursor& cursor, Tensor& tensor, uint64_t room, uint64_t alignment) {
  if (tensor.type != quant::Type::F8_E4M3 || room <= round_up(tensor.bytes(), alignment)) return;
  if (tensor.dim(0) % quant::info(quant::Type::MXFP8).block_values != 0) return;
  tensor.type = quant::Type::MXFP8;
  if (room > round_up(tensor.bytes(), alignment))
    cursor.damaged(fmt::format("tensor {} has type 43, and the size of neither F8_E4M3 nor MXFP8", tensor.name));
}

/// Makes the offsets count from the start of the file. Returns where the file should end: one without tensors need not
/// be padded.
uint64_t place_tensors(const Cursor& cursor, std::vector<Tensor>& tensors, uint64_t alignment, uint64_t file_size) {
  std::vector<Tensor*> in_order;
  in_order.reserve(tensors.size());
  for (Tensor& tensor : tensors) in_order.push_back(&tensor);
  std::ranges::sort(in_order, {}, &Tensor::offset);
  for (Tensor* tensor : in_order) tensor->offset += round_up(cursor.position(), alignment);
  for (size_t i = 1; i < in_order.size(); ++i) {
    const uint64_t room = in_order[i]->offset - in_order[i - 1]->offset;
    check_for_fork(cursor.name(), *in_order[i - 1], room, alignment);
    settle_type_43(cursor, *in_order[i - 1], room, alignment);
  }
  if (!in_order.empty() && in_order.back()->offset < file_size && file_size != Source::kEndless)
    settle_type_43(cursor, *in_order.back(), file_size - in_order.back()->offset, alignment);

  uint64_t end = cursor.position();
  for (const Tensor* tensor : in_order) {
    if (tensor->offset % alignment != 0) cursor.damaged(fmt::format("tensor {} is misaligned", tensor->name));
    if (tensor->offset < end) cursor.damaged(fmt::format("tensor {} overlaps another", tensor->name));
    end = tensor->offset + tensor->bytes();
  }
  return end;
}

bool another_file_follows(const Source& source, uint64_t end, uint64_t alignment) {
  std::string rest(std::min(source.size - end, alignment + kMagic.size()), '\0');
  source.read(end, std::as_writable_bytes(std::span(rest)));
  return rest.find(kMagic) != std::string::npos;
}

}  // namespace

Header parse_header(const Source& source) {
  Cursor cursor(source);
  read_signature(cursor, source);
  const uint64_t tensor_count = cursor.count("tensors", 32, kMostTensors);
  const uint64_t key_count = cursor.count("keys", 13, kMostKeys);
  Header header{.metadata = read_metadata(cursor, key_count)};
  for (uint64_t i = 0; i < tensor_count; ++i) header.tensors.push_back(read_tensor(cursor));

  // A merged file keeps the keys, with a count of 0.
  header.shard_count = std::max(header.metadata.get(kShardCountKey, 1), 1);
  header.shard = header.shard_count > 1 ? header.metadata.get(kShardNumberKey, -1) : 0;
  if (header.shard < 0 || header.shard >= header.shard_count) cursor.damaged("its shard number is missing or wrong");
  const auto alignment = header.metadata.get<uint64_t>(kAlignmentKey, kDefaultAlignment);
  if (!std::has_single_bit(alignment) || alignment > kLargestAlignment) {
    cursor.damaged(fmt::format("{} is {}", kAlignmentKey, alignment));
  }

  const uint64_t end = place_tensors(cursor, header.tensors, alignment, source.size);
  if (end > source.size) {
    fail(
        "{} is {} shorter than its header says. Resume its download, or run \"moraine pull\" again if it came from "
        "there.",
        source.name, format_size(end - source.size));
  }
  if (header.shard_count > 1 && another_file_follows(source, end, alignment)) {
    fail(
        "{} is several shards joined end to end, as by cat. Keep them as separate files in one folder and name any "
        "one.",
        source.name);
  }
  return header;
}

Header parse_header(std::span<const std::byte> file) {
  const auto read = [file](uint64_t offset, std::span<std::byte> to) {
    std::ranges::copy(file.subspan(offset, to.size()), to.begin());
  };
  return parse_header(Source{"The file", file.size(), read});
}

}  // namespace moraine::gguf
