#include "text/tokenizer.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "gguf/metadata.h"
#include "support/error_of.h"
#include "text/detokenizer.h"
#include "text/random_text.h"
#include "text/toy_vocabulary.h"
#include "text/utf8.h"

namespace moraine::text {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> pieces(const Tokenizer& tokenizer, std::string_view text, Special special = Special::kAll) {
  std::vector<std::string> result;
  for (const Token token : tokenizer.encode(text, special)) result.emplace_back(tokenizer.piece(token));
  return result;
}

std::string repeated(std::string_view part, int count) {
  std::string text;
  while (count-- > 0) text += part;
  return text;
}

TEST(Tokenizer, MergesWithinWordsFromTheLeft) {
  const Tokenizer tokenizer(toy_vocabulary());
  EXPECT_THAT(pieces(tokenizer, "aaaaaaa the then"), ElementsAre("aaaa", "aa", "a", " the", " the", "n"));
  EXPECT_THAT(pieces(tokenizer, ""), ElementsAre());
}

/// BPE as it is defined: again and again, join the leftmost pair of the lowest rank.
std::vector<std::string> merge_slowly(const Vocabulary& vocabulary, const std::string& word) {
  std::vector<std::string> symbols;
  for (const char letter : word) symbols.emplace_back(1, letter);
  for (size_t rank = 0; rank < vocabulary.merges.size();) {
    const auto is_pair = [&](auto& left, auto& right) { return (left + " ").append(right) == vocabulary.merges[rank]; };
    const auto left = std::adjacent_find(symbols.begin(), symbols.end(), is_pair);
    rank = left == symbols.end() ? rank + 1 : 0;
    if (left == symbols.end()) continue;
    *left += left[1];
    symbols.erase(left + 1);
  }
  return symbols;
}

TEST(Tokenizer, AgreesWithTheDefinitionOfBpeOnRandomMerges) {
  constexpr std::string_view kLetters[] = {"a", "b", "c"};
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    Vocabulary vocabulary = byte_vocabulary("gpt-2");
    std::vector<std::string> known{"a", "b", "c"};
    for (int i = 0; i < 20; ++i) {
      const std::string left = known[random() % known.size()];
      const std::string right = known[random() % std::min<size_t>(known.size(), 6)];
      add_merge(vocabulary, left, right);
      known.push_back(left + right);
    }
    std::ranges::shuffle(vocabulary.merges, random);
    const Tokenizer tokenizer(vocabulary);
    for (int i = 0; i < 20; ++i) {
      const std::string word = random_text(random, kLetters, 30);
      ASSERT_EQ(pieces(tokenizer, word), merge_slowly(vocabulary, word)) << word;
    }
  }
}

TEST(Tokenizer, RoundTripsAnyBytes) {
  std::mt19937 random(2);
  for (const char* name : {"gpt-2", "smollm", "qwen2", "qwen35", "llama-bpe", "llama4", "deepseek-v3"}) {
    const Tokenizer tokenizer(toy_vocabulary(name));
    for (int i = 0; i < 300; ++i) {
      const std::string text = awkward_text(random);
      ASSERT_EQ(tokenizer.decode(tokenizer.encode(text, Special::kAll)), text) << name;
      const std::vector<Token> literal = tokenizer.encode(text, Special::kNone);
      ASSERT_EQ(tokenizer.decode(literal), text) << name;
      ASSERT_TRUE(std::ranges::none_of(literal, [&](Token token) { return tokenizer.is_control(token); })) << text;
    }
  }
}

TEST(Tokenizer, TakesLongRunsInNearlyLinearTime) {
  for (const char* name : {"smollm", "qwen2", "llama4"}) {
    const Tokenizer tokenizer(toy_vocabulary(name));
    const auto seconds = [&](const std::string& text) {
      const Stopwatch watch;
      EXPECT_EQ(tokenizer.decode(tokenizer.encode(text, Special::kAll)).size(), text.size());
      return watch.seconds();
    };
    for (const char* part : {"a", "A", " ", "中", "7", "<", "\xFF", "\u0315\u0316"}) {
      // 32 times the text: quadratic time would be 1,024 times as long.
      const double short_run = seconds(repeated(part, 4096));
      EXPECT_LT(seconds(repeated(part, 131072)), 200 * short_run + 2) << name << " " << part;
    }
  }
}

TEST(Tokenizer, FindsTheSpecialTokensThatTheTextMaySpell) {
  const Tokenizer tokenizer(toy_vocabulary());
  const std::string text = "<s><think>>\t\t";
  EXPECT_THAT(pieces(tokenizer, text, Special::kAll), ElementsAre("<s>", "<think>>", "\t\t"));
  EXPECT_THAT(pieces(tokenizer, text, Special::kTags), ElementsAre("<", "s", ">", "<think>>", "\t\t"));
  EXPECT_THAT(pieces(tokenizer, "<think>\t\t", Special::kNone), ElementsAre("<", "th", "i", "n", "k", ">", "\t\t"));
  EXPECT_EQ(tokenizer.find_special("<s>"), tokenizer.bos());
  EXPECT_EQ(tokenizer.find_special("<s>x"), std::nullopt);
}

TEST(Tokenizer, NeverMergesItsWayToAControlToken) {
  Vocabulary vocabulary = byte_vocabulary("llama-bpe");
  add_token(vocabulary, "<>", TokenType::kControl);
  vocabulary.merges = {"< >"};
  EXPECT_THAT(Tokenizer(vocabulary).encode("<>", Special::kNone), ElementsAre('<', '>'));
}

TEST(Tokenizer, LeavesDecomposedCharactersAsTheyAre) {
  const std::string text = "e\u0301 \u2126";
  for (const char* name : {"qwen2", "qwen35", "olmo"}) {
    const Tokenizer tokenizer(toy_vocabulary(name));
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(text, Special::kAll)), text);
  }
}

TEST(Tokenizer, GivesUpOnALongTextSoonAfterItsLimit) {
  const Tokenizer tokenizer(toy_vocabulary("qwen2"));
  const std::string text(3'000'000, '7');
  EXPECT_EQ(tokenizer.least_tokens(text), text.size());
  EXPECT_EQ(tokenizer.encode(MarkedText(text), 100).size(), 1U << 20);
}

TEST(Tokenizer, HasNoFewerTokensThanItsBound) {
  const Tokenizer tokenizer(toy_vocabulary());
  for (const std::string text : {"<s><think>>\t\t", "aaaa bbbb", "中"}) {
    EXPECT_LE(tokenizer.least_tokens(text), tokenizer.encode(text, Special::kAll).size());
  }
}

TEST(Tokenizer, StartsAPromptWithOneBos) {
  Vocabulary vocabulary = toy_vocabulary("llama-bpe");
  EXPECT_THAT(Tokenizer(vocabulary).encode_prompt("x", Special::kAll), ElementsAre('x'));
  vocabulary.adds_bos.reset();
  EXPECT_THAT(Tokenizer(vocabulary).encode_prompt("x", Special::kAll), ElementsAre(vocabulary.bos, 'x'));
  EXPECT_THAT(Tokenizer(vocabulary).encode_prompt("<s>x", Special::kAll), ElementsAre(vocabulary.bos, 'x'));
}

TEST(Tokenizer, KnowsWhatEndsGeneration) {
  Vocabulary vocabulary = toy_vocabulary();
  const Token mistyped = add_token(vocabulary, "<|eot_id|>", TokenType::kUserDefined);
  const Tokenizer tokenizer(vocabulary);
  std::vector<std::string_view> ends;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) ends.push_back(tokenizer.piece(token));
  }
  EXPECT_THAT(ends, ElementsAre("<|im_end|>", "<|endoftext|>", "<|eot_id|>"));
  EXPECT_TRUE(tokenizer.is_control(mistyped));
}

gguf::Metadata file_with(const std::string& key, gguf::Value value) {
  gguf::Metadata metadata{{"tokenizer.ggml.model", "gpt2"},
                          {"tokenizer.ggml.tokens", std::vector<std::string>{"a", "b", "ab"}},
                          {"tokenizer.ggml.merges", std::vector<std::string>{"a b"}}};
  metadata.set("tokenizer.ggml." + key, std::move(value));
  return metadata;
}

TEST(Tokenizer, EndsGenerationAtEveryTokenThatTheFileNamesForIt) {
  for (const gguf::Metadata& file : {file_with("eot_token_id", 1U), file_with("eom_token_id", 1U),
                                     file_with("eos_token_ids", std::vector<int32_t>{2, 1})}) {
    EXPECT_TRUE(Tokenizer(file).ends_generation(1));
    EXPECT_FALSE(Tokenizer(file).ends_generation(0));
  }
}

TEST(Tokenizer, KnowsLlama3WithoutTheNameOfItsPreTokenizer) {
  std::vector<std::string> tokens(128256);
  EXPECT_EQ(read_vocabulary(file_with("tokens", tokens)).pre_tokenizer, "default");
  tokens[128009] = "<|eot_id|>";
  EXPECT_EQ(read_vocabulary(file_with("tokens", tokens)).pre_tokenizer, "llama-bpe");
}

std::string error_with(const std::string& key, gguf::Value value) {
  return error_of([&] { Tokenizer(file_with(key, std::move(value))).piece(3); });
}

TEST(Tokenizer, NamesWhatIsWrongWithAFile) {
  EXPECT_THAT(error_with("pre", "qwen2"), HasSubstr("no token 3: the model's ids run from 0 to 2"));
  EXPECT_THAT(error_with("pre", "viking"), AllOf(HasSubstr("\"viking\""), HasSubstr("qwen2")));
  EXPECT_THAT(error_with("model", "rwkv"), AllOf(HasSubstr("\"rwkv\""), HasSubstr("gpt2")));
  EXPECT_THAT(error_with("model", "none"), HasSubstr("no tokenizer"));
  EXPECT_THAT(error_with("eos_token_id", 3U), HasSubstr("names token 3"));
  EXPECT_THAT(error_with("eos_token_ids", std::vector<int32_t>{0, -1}), HasSubstr("names token -1"));
  EXPECT_THAT(error_with("token_type", std::vector<int32_t>{1}), HasSubstr("3 tokens but 1 token types"));
  EXPECT_THAT(error_with("merges", std::vector<std::string>{"ab"}), HasSubstr("merge 0 is not a pair"));
}

TEST(Detokenizer, HoldsBackAnUnfinishedCharacter) {
  Detokenizer stream{Tokenizer(toy_vocabulary())};
  EXPECT_EQ(stream.push(0xE4), "");
  EXPECT_EQ(stream.push(0xB8), "");
  EXPECT_EQ(stream.push(0xAD), "中");
  EXPECT_EQ(stream.push(0xFF), "\uFFFD");
  EXPECT_EQ(stream.push(0xE4), "");
  EXPECT_EQ(stream.push('x'), "\uFFFDx");
  EXPECT_EQ(stream.push(0xF0), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Detokenizer, HidesControlTokensButNotTags) {
  const Tokenizer tokenizer(toy_vocabulary());
  const Token control = tokenizer.encode("<s>", Special::kAll).at(0);
  EXPECT_EQ(Detokenizer(tokenizer).push(control), "");
  EXPECT_EQ(Detokenizer(tokenizer, Detokenizer::Control::kShow).push(control), "<s>");
  EXPECT_EQ(Detokenizer(tokenizer).push(tokenizer.encode("<think>", Special::kAll).at(0)), "<think>");
}

TEST(Detokenizer, GivesValidPiecesWhateverTheTokensAre) {
  const Tokenizer tokenizer(toy_vocabulary());
  std::mt19937 random(3);
  for (int i = 0; i < 1000; ++i) {
    const std::string text = awkward_text(random);
    Detokenizer stream(tokenizer, Detokenizer::Control::kShow);
    std::string streamed;
    for (const Token token : tokenizer.encode(text, Special::kAll)) {
      const std::string piece = stream.push(token);
      ASSERT_EQ(valid_prefix(piece), piece.size());
      streamed += piece;
    }
    std::string mended;
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(first_character(rest).size)) {
      mended += to_utf8(first_character(rest).code);
    }
    ASSERT_EQ(streamed + stream.finish(), mended);
  }
}

}  // namespace
}  // namespace moraine::text
