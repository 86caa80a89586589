#include "gguf/diagnosis.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/portable.h"
#include "quant/type.h"

namespace moraine::gguf {
namespace {

/// ggml's other types. The ids that are in neither list belong to forks or are newer than this program.
constexpr auto kUnsupportedTypes = std::to_array<std::pair<uint32_t, std::string_view>>({{4, "Q4_2"},
                                                                                         {5, "Q4_3"},
                                                                                         {9, "Q8_1"},
                                                                                         {15, "Q8_K"},
                                                                                         {24, "I8"},
                                                                                         {25, "I16"},
                                                                                         {26, "I32"},
                                                                                         {27, "I64"},
                                                                                         {28, "F64"},
                                                                                         {31, "Q4_0_4_4"},
                                                                                         {32, "Q4_0_4_8"},
                                                                                         {33, "Q4_0_8_8"},
                                                                                         {34, "TQ1_0"},
                                                                                         {35, "TQ2_0"},
                                                                                         {36, "IQ4_NL_4_4"},
                                                                                         {37, "IQ4_NL_4_8"},
                                                                                         {38, "IQ4_NL_8_8"}});
constexpr uint32_t kFirstPrivateType = 144;
constexpr uint32_t kLastPrivateType = 149;

std::string_view explain_content(std::string_view start) {
  if (start.empty()) return "is empty. Download it again";
  if (start.size() > 9 && start.substr(6, 3) == std::string_view("\0\0{", 3)) {
    return "is a safetensors file. Make a GGUF file from its folder with \"moraine convert\"";
  }
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return "begins with zeros, as an unfinished download does. Download it again";
  }
  const std::string_view text = start.substr(std::min(start.find_first_not_of("\xef\xbb\xbf \t\r\n"), start.size()));
  if (text.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer, not the model. Run \"git lfs pull\" in its folder, or use \"moraine pull\"";
  }
  if (text.starts_with('<')) {
    return "is a web page, not the model. Download it again from a link with /resolve/ in it, or use \"moraine pull\"";
  }
  if (text.starts_with('{')) return "is JSON, perhaps a server's error message, not the model. Download it again";
  if (start.starts_with("lmgg") || start.starts_with("fmgg") || start.starts_with("tjgg")) {
    return "is in the GGML format that came before GGUF. Download the model as GGUF";
  }
  return "is not a GGUF file. Check the name, or download it again";
}

}  // namespace

void fail_for_content(std::string_view file, std::string_view start) { fail("{} {}.", file, explain_content(start)); }

void fail_for_version(std::string_view file, uint32_t version) {
  if (version != 0 && (version & 0xffffff) == 0) fail("{} is big-endian. Download the little-endian file.", file);
  fail("{} is GGUF version {}, and only versions 2 and 3 are supported. Use another conversion of the model.", file,
       version);
}

void fail_for_type(std::string_view file, std::string_view tensor, uint32_t type_id) {
  if (type_id >= kFirstPrivateType && type_id <= kLastPrivateType) {
    fail(
        "{}: tensor {} has the private type {} of another engine, which is not part of GGUF. Choose another "
        "quantisation of the model.",
        file, tensor, type_id);
  }
  std::string name = fmt::format("number {}", type_id);
  for (const auto& [id, known_name] : kUnsupportedTypes) {
    if (id == type_id) name = known_name;
  }
  std::string supported;
  for (const quant::TypeInfo& type : quant::types()) supported.append(supported.empty() ? "" : ", ").append(type.name);
  fail(
      "{}: tensor {} has the unsupported type {}. Choose another quantisation of the model. The supported types are "
      "{}.",
      file, tensor, name, supported);
}

void check_for_fork(std::string_view file, const Tensor& tensor, uint64_t room, uint64_t alignment) {
  constexpr uint64_t kForkValues = 128;
  constexpr uint64_t kForkBytes = 34;
  if (tensor.type != quant::Type::Q2_0 || tensor.dim(0) % kForkValues != 0 || room >= tensor.bytes()) return;
  if (round_up(room, alignment) != round_up(tensor.values() / kForkValues * kForkBytes, alignment)) return;
  fail(
      "{}: tensor {} is in the PrismML fork's Q2_0, with blocks of 128 values, which is not GGUF's Q2_0. Choose "
      "another quantisation of the model.",
      file, tensor.name);
}

}  // namespace moraine::gguf
