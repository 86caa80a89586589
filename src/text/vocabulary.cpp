#include "text/vocabulary.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/printable.h"
#include "gguf/metadata.h"
#include "text/byte_alphabet.h"

namespace moraine::text {
namespace {

std::vector<TokenType> read_types(const gguf::Metadata& metadata, size_t count) {
  std::vector<TokenType> types;
  for (const int type : metadata.get("tokenizer.ggml.token_type", std::vector<int>(count, 1))) {
    const bool is_known = type >= static_cast<int>(TokenType::kNormal) && type <= static_cast<int>(TokenType::kByte);
    types.push_back(is_known ? static_cast<TokenType>(type) : TokenType::kUnused);
  }
  return types;
}

std::vector<Token> read_other_ends(const gguf::Metadata& metadata) {
  std::vector<Token> ends = metadata.get("tokenizer.ggml.eos_token_ids", std::vector<Token>());  // Ollama's key.
  for (const char* key : {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}) {
    if (const std::optional<Token> token = metadata.find<Token>(key)) ends.push_back(*token);
  }
  return ends;
}

/// The first files of Llama 3, which Ollama still serves, are older than the key that names the pre-tokenizer.
std::string read_pre_tokenizer(const gguf::Metadata& metadata, const std::vector<std::string>& tokens) {
  constexpr size_t kLlama3EndOfTurn = 128009;
  const bool is_llama3 = tokens.size() > kLlama3EndOfTurn && tokens[kLlama3EndOfTurn] == "<|eot_id|>";
  return metadata.get<std::string>("tokenizer.ggml.pre", is_llama3 ? "llama-bpe" : "default");
}

Vocabulary::Kind read_kind(const gguf::Metadata& metadata) {
  const auto model = metadata.get<std::string>("tokenizer.ggml.model", "none");
  if (model == "gpt2") return Vocabulary::Kind::kByteLevelBpe;
  if (model == "gemma4") return Vocabulary::Kind::kCharacterBpe;
  if (model == "llama") return Vocabulary::Kind::kSentencePiece;
  if (model == "none" || model == "no_vocab") fail("The model has no tokenizer, so it takes token ids and no text.");
  fail(
      "The model's tokenizer is of the kind \"{}\". Supported: gpt2 (byte-level BPE), gemma4 and llama "
      "(SentencePiece).",
      printable(model));
}

}  // namespace

std::string with_spaces(std::string_view text) { return boost::replace_all_copy(std::string(text), kSpaceMark, " "); }

std::string Vocabulary::bytes_of(std::string_view spelling) const {
  return kind == Kind::kByteLevelBpe ? from_byte_alphabet(spelling) : with_spaces(spelling);
}

Vocabulary read_vocabulary(const gguf::Metadata& metadata) {
  const Vocabulary::Kind kind = read_kind(metadata);
  const bool has_scores = kind == Vocabulary::Kind::kSentencePiece;
  const std::vector<std::string>& tokens = metadata.strings("tokenizer.ggml.tokens");
  return {
      .kind = kind,
      .pre_tokenizer = kind == Vocabulary::Kind::kByteLevelBpe ? read_pre_tokenizer(metadata, tokens) : "default",
      .tokens = tokens,
      .types = read_types(metadata, tokens.size()),
      .merges = has_scores ? std::vector<std::string>() : metadata.strings("tokenizer.ggml.merges"),
      .scores = has_scores ? metadata.get<std::vector<float>>("tokenizer.ggml.scores") : std::vector<float>(),
      .adds_space = has_scores && metadata.get("tokenizer.ggml.add_space_prefix", true),
      .bos = metadata.find<Token>("tokenizer.ggml.bos_token_id"),
      .eos = metadata.find<Token>("tokenizer.ggml.eos_token_id"),
      .other_ends = read_other_ends(metadata),
      // Gemma 4 needs its BOS, although its first files say otherwise.
      .adds_bos = kind == Vocabulary::Kind::kCharacterBpe ? true : metadata.find<bool>("tokenizer.ggml.add_bos_token"),
      .adds_eos = metadata.get("tokenizer.ggml.add_eos_token", false),
      .infill = read_infill_tokens(metadata, tokens.size()),
  };
}

}  // namespace moraine::text
