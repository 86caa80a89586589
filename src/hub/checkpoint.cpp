#include "hub/checkpoint.h"

#include <algorithm>
#include <set>

#include "base/units.h"
#include "hub/json.h"
#include "hub/reference.h"
#include "quant/convert.h"

namespace moraine::hub {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestHeader = 100'000'000;  // The format's own limit.
constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMostIntegers = 256;

std::string read_header(const platform::InputFile& file) {
  uint64_t length = 0;
  if (file.size() >= kLengthBytes) file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length == 0 || length > std::min(kLargestHeader, file.size() - kLengthBytes)) {
    fail("{} is not a complete safetensors file. If it came with \"git clone\", run \"git lfs pull\".",
         file.path().string());
  }
  std::string header(length, '\0');
  file.read(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

/// Where a tensor's values start in the file.
uint64_t locate(const std::string& name, const Json& entry, uint64_t value_bytes, const platform::InputFile& file,
                uint64_t data) {
  const std::string origin = file.path().string();
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (end > file.size() - data) fail("{} is shorter than its header says. Download it again.", origin);

  uint64_t bytes = value_bytes;
  bool overflowed = false;
  for (const Json& dim : entry.at("shape")) overflowed |= __builtin_mul_overflow(bytes, dim.get<uint64_t>(), &bytes);
  if (overflowed || begin > end || bytes != end - begin) {
    fail("{} is damaged: the size of tensor {} does not fit its shape. Download it again.", origin, name);
  }
  return data + begin;
}

bool holds_integers(const Json& entry) {
  const Json& shape = entry.at("shape");
  return entry.at("dtype") == "I64" && shape.size() == 1 && shape.at(0).get<uint64_t>() <= kMostIntegers;
}

std::vector<uint64_t> read_integers(const std::string& name, const Json& entry, const platform::InputFile& file,
                                    uint64_t data) {
  std::vector<uint64_t> values(entry.at("shape").at(0).get<uint64_t>());
  file.read(locate(name, entry, sizeof(uint64_t), file, data), std::as_writable_bytes(std::span(values)));
  return values;
}

StoredTensor parse_tensor(const std::string& name, const Json& entry, const platform::InputFile& file, uint64_t data) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const std::optional<quant::Type> type = quant::type_from_name(type_name);
  if (!type || !quant::is_float(*type)) {
    fail("{}: tensor {} is {}, and only F32, F16 and BF16 can be converted. Use the model's unquantised release.",
         file.path().string(), name, type_name);
  }
  auto dims = entry.at("shape").get<std::vector<uint64_t>>();
  std::ranges::reverse(dims);
  return {*type, std::move(dims), &file, locate(name, entry, quant::size_of(*type, 1), file, data)};
}

/// A model that also takes images keeps its text model one level down, and one without a head is one level up.
std::string as_in_text_model(const std::string& name) {
  if (name.starts_with("layers.") || name.starts_with("embed_tokens.") || name.starts_with("norm."))
    return "model." + name;
  for (const std::string_view nested : {"model.language_model.", "model.text_model."}) {
    if (name.starts_with(nested)) return "model." + name.substr(nested.size());
  }
  return name;
}

}  // namespace

void StoredTensor::read(uint64_t first_value, std::span<float> to) const {
  std::vector<std::byte> bytes(quant::size_of(type, to.size()));
  file->read(offset + quant::size_of(type, first_value), bytes);
  quant::decode(type, bytes.data(), to);
}

Checkpoint::Checkpoint(const fs::path& folder) {
  if (fs::exists(folder / kWeightsFile)) {
    add_file(folder / kWeightsFile);
  } else if (fs::exists(folder / kWeightsIndex)) {
    for (const std::string& name : indexed_files(folder / kWeightsIndex)) add_file(folder / name);
  } else {
    fail("{} holds neither {} nor {}. Only safetensors can be converted.", folder.string(), kWeightsFile,
         kWeightsIndex);
  }
}

void Checkpoint::add_file(const fs::path& path) {
  const platform::InputFile& file = files_.emplace_back(path);
  const std::string text = read_header(file);
  const Json header = parse_json(text, path.string());
  const uint64_t data = kLengthBytes + text.size();
  reading(path.string(), [&] {
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      const std::string key = as_in_text_model(name);
      const bool is_new = holds_integers(entry) ? integers_.emplace(key, read_integers(name, entry, file, data)).second
                                                : tensors_.emplace(key, parse_tensor(name, entry, file, data)).second;
      if (!is_new) fail("{} repeats the tensor {} of another file. Download the model again.", path.string(), name);
    }
  });
}

std::vector<std::string> indexed_files(const fs::path& index) {
  const Json json = read_json(index);
  std::set<std::string> names;
  reading(index.string(), [&] {
    for (const Json& name : json.at("weight_map")) names.insert(name.get<std::string>());
  });
  for (const std::string& name : names) check_file_name(name, index.string());
  return {names.begin(), names.end()};
}

}  // namespace moraine::hub
