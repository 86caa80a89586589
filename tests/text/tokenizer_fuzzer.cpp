#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "text/detokenizer.h"
#include "text/tokenizer.h"
#include "text/toy_vocabulary.h"
#include "text/utf8.h"

namespace moraine::text {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void check(const Tokenizer& tokenizer, std::string_view text, bool round_trips) {
  for (const Special special : {Special::kAll, Special::kNone}) {
    const std::vector<Token> tokens = tokenizer.encode(text, special);
    require(!round_trips || tokenizer.decode(tokens) == text);
    Detokenizer stream(tokenizer);
    for (const Token token : tokens) {
      require(special == Special::kAll || !tokenizer.is_control(token));
      const std::string piece = stream.push(token);
      require(valid_prefix(piece) == piece.size());
    }
  }
}

/// Each line is a merge if it has a space, or else a token whose first byte gives its type.
Vocabulary vocabulary_from(std::string_view lines) {
  Vocabulary vocabulary;
  while (!lines.empty()) {
    const std::string line(lines.substr(0, lines.find('\n')));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    if (line.find(' ') != std::string::npos) {
      vocabulary.merges.push_back(line);
    } else if (!line.empty()) {
      add_token(vocabulary, line.substr(1), static_cast<TokenType>(1 + static_cast<uint8_t>(line[0]) % 6));
    }
  }
  return vocabulary;
}

void fuzz(size_t choice, std::string_view text) {
  static const std::array tokenizers{Tokenizer(toy_vocabulary("qwen35")), Tokenizer(toy_vocabulary("smollm")),
                                     Tokenizer(toy_vocabulary("llama-bpe")), Tokenizer(toy_vocabulary("llama4")),
                                     Tokenizer(toy_vocabulary("deepseek-v3"))};
  choice %= tokenizers.size() + 1;
  if (choice < tokenizers.size()) return check(tokenizers[choice], text, true);
  try {
    check(Tokenizer(vocabulary_from(text)), text, false);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): refusing a vocabulary is a right answer.
  }
}

}  // namespace
}  // namespace moraine::text

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) moraine::text::fuzz(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
