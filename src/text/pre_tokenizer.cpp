#include "text/pre_tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/printable.h"

namespace moraine::text {
namespace {

struct Family {
  std::vector<std::string_view> names;
  std::vector<std::string> patterns;  ///< Each cuts the pieces that the one before left.
  PreTokenizer::Habits habits;
};

std::vector<Family> families() {
  // Unicode's White_Space. PCRE2's \s has U+180E too, which the tokenizers that the models were trained with do not.
  const std::string white = R"(\t-\r\x{85}\p{Z})";
  const std::string spaces = fmt::format(R"([{0}]+(?![^{0}])|[{0}]+)", white);
  const std::string lines = fmt::format(R"([{}]*[\r\n]+|{})", white, spaces);
  const std::string suffix = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";

  const std::string gpt2 =
      fmt::format(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+| ?[^{}\p{{L}}\p{{N}}]+|{})", white, spaces);
  const auto gpt4 = [&](std::string_view letter, std::string_view number) {
    return fmt::format(R"({0}|[^\r\n\p{{L}}\p{{N}}]?[{1}]+|{2}| ?[^{3}{1}\p{{N}}]+[\r\n]*|{4})", suffix, letter, number,
                       white, lines);
  };
  const auto gpt4o = [&](std::string_view ending, std::string_view number) {
    return fmt::format(R"({0}?{1}*{2}+{3}|{0}?{1}+{2}*{3}|{4}| ?[^{5}\p{{L}}\p{{N}}]+[\r\n/]*|{6})",
                       R"([^\r\n\p{L}\p{N}])", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])",
                       ending, number, white, lines);
  };
  const std::string deepseek =
      R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)" + lines;

  return {
      {{"default", "gpt-2", "olmo"}, {gpt2}, {}},
      {{"smollm", "refact", "starcoder"}, {R"(\p{N})", gpt2}, {}},
      {{"qwen2", "deepseek-r1-qwen"}, {gpt4(R"(\p{L})", R"(\p{N})")}, {}},
      {{"qwen35"}, {gpt4(R"(\p{L}\p{M})", R"(\p{N})")}, {}},
      {{"llama-bpe", "llama3"}, {gpt4(R"(\p{L})", R"(\p{N}{1,3})")}, {.prefers_whole_words = true, .adds_bos = true}},
      {{"glm4", "glm5"}, {gpt4(R"(\p{L})", R"(\p{N}{1,3})")}, {.prefers_whole_words = true}},
      {{"llama4", "gpt-4o", "inkling2"}, {gpt4o(suffix + "?", R"(\p{N}{1,3})")}, {.prefers_whole_words = true}},
      {{"tekken", "pixtral"}, {gpt4o("", R"(\p{N})")}, {.prefers_whole_words = true, .adds_bos = true}},
      {{"deepseek-v3", "joyai-llm"}, {R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)", deepseek}, {}},
  };
}

}  // namespace

PreTokenizer::PreTokenizer(std::string_view name) {
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (std::ranges::count(family.names, name) > 0) {
      for (const std::string& pattern : family.patterns) patterns_.emplace_back(pattern);
      habits_ = family.habits;
      return;
    }
    known.insert(known.end(), family.names.begin(), family.names.end());
  }
  fail("The model's pre-tokenizer \"{}\" is not supported. Supported: {}.", printable(name), fmt::join(known, ", "));
}

std::vector<std::string_view> PreTokenizer::split(std::string_view text) const {
  std::vector<std::string_view> words{text};
  for (const Pattern& pattern : patterns_) words = pattern.cut(words);
  return words;
}

}  // namespace moraine::text
