#include "gguf/mmproj_names.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/ascii.h"
#include "gguf/names.h"

namespace moraine::gguf {
namespace {

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_precision(std::string_view word) {
  constexpr std::array kStarts = {"q", "iq", "f", "bf", "fp", "mxfp", "nvfp"};
  const size_t digit = word.find_first_of("123456789");
  return word == "ud" || (digit != std::string_view::npos && std::ranges::count(kStarts, word.substr(0, digit)) > 0);
}

/// What a file's name says of its model: the words before its precision, in lower case, each followed by a dash.
std::string subject_of(std::string_view file) {
  const std::string name = lower_case(model_name(base_name(file)));
  std::string subject;
  for (size_t start = 0, end = 0; end < name.size(); start = end + 1) {
    end = std::min(name.find_first_of("-._", start), name.size());
    const std::string word = name.substr(start, end - start);
    if (is_precision(word)) break;
    if (word != "mmproj" && word != "model") subject += word + "-";
  }
  return subject;
}

/// 16 bits lose nothing of a checkpoint, and take half the memory of 32.
ptrdiff_t precision_rank(const std::string& file) {
  constexpr std::array kBest = {"-f16", "bf16", "f16", "q8_0", "f32"};
  const std::string name = lower_case(base_name(file));
  return std::ranges::find_if(kBest, [&](const char* word) { return name.find(word) != std::string::npos; }) -
         kBest.begin();
}

}  // namespace

bool is_mmproj_file(std::string_view file_name) {
  const std::string name = lower_case(file_name);
  return name.ends_with(".gguf") && !name.starts_with('.') && name.find("mmproj") != std::string::npos;
}

std::vector<std::string> mmprojs_for(std::string_view model, std::span<const std::string> files) {
  const std::string own = subject_of(model);
  const bool has_other_model = std::ranges::any_of(
      files, [&](const std::string& file) { return is_model_file(base_name(file)) && subject_of(file) != own; });
  const auto is_related = [&](const std::string& file) { return own.find(subject_of(file)) != std::string::npos; };
  std::vector<std::string> found;
  for (const std::string& file : files) {
    if (is_mmproj_file(base_name(file)) && (is_related(file) || !has_other_model)) found.push_back(file);
  }
  std::ranges::sort(found, {}, [&](const std::string& file) {
    return std::tuple(!is_related(file), -std::ssize(subject_of(file)), precision_rank(file), file);
  });
  return found;
}

}  // namespace moraine::gguf
