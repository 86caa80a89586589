#include "standin/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>

namespace moraine::standin {
namespace {

constexpr int32_t kNormal = 1, kControl = 3, kUserDefined = 4;

/// GPT-2's alphabet: a printable Latin-1 byte stands for itself, and the others take the code points from 256 on.
std::vector<std::string> byte_tokens() {
  std::vector<std::string> tokens;
  int spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const int code = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad) ? byte : spare++;
    tokens.push_back(code < 0x80
                         ? std::string{static_cast<char>(code)}
                         : std::string{static_cast<char>(0xc0 | code >> 6), static_cast<char>(0x80 | (code & 63))});
  }
  return tokens;
}

}  // namespace

uint32_t Vocabulary::id_of(std::string_view text, uint32_t size) const {
  const auto special = std::ranges::find(specials, text, &Special::text);
  const bool all_fit = specials.back().id < size;
  if (all_fit || special->id == special - specials.begin()) return special->id;
  return size - (specials.end() - special);
}

gguf::Metadata Vocabulary::metadata(uint32_t size) const {
  std::vector<std::string> ordinary = byte_tokens();
  const std::string space = ordinary[' '];
  ordinary.emplace_back("th");  // llama.cpp needs at least one merge.
  for (int word = 0; ordinary.size() < size; ++word) ordinary.push_back(fmt::format("{}w{}", space, word));

  gguf::Metadata keys = {
      {"tokenizer.ggml.model", "gpt2"},
      {"tokenizer.ggml.pre", pre_tokenizer},
      {"tokenizer.ggml.merges", std::vector<std::string>{"t h"}},
      {"tokenizer.ggml.add_bos_token", adds_bos},
      {"tokenizer.chat_template", chat_template},
  };
  std::vector<std::string> tokens(size);
  std::vector<int32_t> types(size, kNormal);
  for (const Special& special : specials) {
    const uint32_t id = id_of(special.text, size);
    tokens[id] = special.text;
    types[id] = special.role == kShown ? kUserDefined : kControl;
    if (!special.role.empty() && special.role != kShown)
      keys.set(fmt::format("tokenizer.ggml.{}_token_id", special.role), id);
  }
  auto next = ordinary.begin();
  for (std::string& token : tokens) {
    if (token.empty()) token = std::move(*next++);
  }
  keys.set("tokenizer.ggml.tokens", std::move(tokens));
  keys.set("tokenizer.ggml.token_type", std::move(types));
  return keys;
}

}  // namespace moraine::standin
