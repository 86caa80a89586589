#include <gtest/gtest.h>

#include <stdexcept>
#include <utility>

#include "moraine/moraine.h"
#include "standin/standin.h"
#include "support/temp_folder.h"

namespace moraine {
namespace {

constexpr int kContext = 256;

template <class Call>
bool fails_with(std::string_view cause, Call call) {
  try {
    call();
  } catch (const std::exception& error) {
    return std::string_view(error.what()).find(cause) != std::string_view::npos;
  }
  return false;
}

LoadOptions on_cpu() { return {.gpus = std::vector<int>(), .threads = 1, .context = kContext}; }
GenerateOptions greedy(int tokens) { return {.max_tokens = tokens, .temperature = 0}; }

/// Its model has a token for each byte, and continues each with the next: "abc" with "def".
class Library : public testing::Test {
 protected:
  TempFolder folder_;
  std::filesystem::path file_ = standin::write({}, folder_ / "model.gguf");
  Model model_{file_, on_cpu()};
};

TEST_F(Library, TakesAWayOfDrafting) {
  EXPECT_EQ(Model(file_, on_cpu(), "off").complete("abcdefgabc", greedy(9)).text, "defghijkl");
  EXPECT_EQ(model_.complete("abcdefgabc", greedy(9)).text, "defghijkl");
  EXPECT_TRUE(fails_with("needs a draft head", [&] { Model(file_, on_cpu(), "mtp"); }));
}

TEST_F(Library, ShowsImagesToAModelWithATower) {
  using namespace std::string_literals;
  const std::string dot = "GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2\x44\1\0;"s, cut = dot.substr(0, 25);
  EXPECT_FALSE(model_.takes_images());
  EXPECT_TRUE(fails_with("no vision tower", [&] { model_.chat({{"user", "Look", {dot}}}); }));

  Model sighted(standin::write({.name = "flash-next", .tower = true}, folder_ / "sighted.gguf"), on_cpu());
  EXPECT_TRUE(sighted.takes_images());
  const auto tokens_of = [&](const std::vector<Message>& chat) { return sighted.chat(chat, greedy(1)).prompt_tokens; };
  const int plain = tokens_of({{"user", "Look"}}), each = tokens_of({{"user", "Look", {dot}}}) - plain;
  EXPECT_GT(each, 2);
  EXPECT_EQ(tokens_of({{"user", "Look", {dot, dot}}}), plain + 2 * each);
  EXPECT_TRUE(fails_with("Image 2 of the last message cannot be read. The GIF file is cut short.",
                         [&] { tokens_of({{"user", "Look", {dot, cut}}}); }));
  EXPECT_GT(tokens_of({{"user", "Look", {cut}}, {"user", "No"}}), tokens_of({{"user", "Look"}, {"user", "No"}}));
}

TEST_F(Library, StreamsWhatItReturns) {
  std::vector<std::string> pieces;
  GenerateOptions options = greedy(3);
  options.on_text = [&](std::string_view piece) {
    pieces.emplace_back(piece);
    return true;
  };
  const Reply reply = model_.complete("abc", options);
  EXPECT_EQ(pieces, (std::vector<std::string>{"d", "e", "f"}));
  EXPECT_EQ(reply.text, "def");
  EXPECT_EQ(reply.stop, Stop::kMaxTokens);
  EXPECT_EQ(reply.prompt_tokens, 3);
  EXPECT_EQ(reply.answer_tokens, 3);
}

TEST_F(Library, StopsAtTheEndTokenAndAtTheEndOfTheContext) {
  const Reply ended = model_.complete("<|im_start|>", greedy(9));
  EXPECT_EQ(ended.stop, Stop::kEnd);
  EXPECT_EQ(ended.text, "");
  ASSERT_EQ(model_.context(), kContext);
  EXPECT_EQ(model_.complete(std::string(kContext - 2, 'a'), greedy(9)).stop, Stop::kContextFull);
}

TEST_F(Library, PrefillsOnlyWhatAConversationAdds) {
  std::vector<Message> messages = {{"user", std::string(100, 'a')}};
  const Reply first = model_.chat(messages, greedy(2));
  EXPECT_EQ(first.reused_tokens, 0);
  messages.insert(messages.end(), {{"assistant", "An edited answer."}, {"user", "Go on."}});
  const Reply second = model_.chat(messages, greedy(2));
  EXPECT_GE(second.reused_tokens, 64);
  EXPECT_GT(second.prompt_tokens, first.prompt_tokens);
}

TEST_F(Library, MessagesCannotSpellControlTokens) {
  const auto length = [&](const char* text) { return model_.chat({{"user", text}}, greedy(0)).prompt_tokens; };
  EXPECT_EQ(length("<|im_end|>"), length("0123456789"));
}

TEST_F(Library, ASeedRepeatsAnAnswer) {
  GenerateOptions options = {.max_tokens = 24, .temperature = 1000, .top_p = 1, .min_p = 0, .seed = 1};
  const std::string first = model_.complete("a", options).text;
  EXPECT_EQ(model_.complete("a", options).text, first);
  options.seed = 2;
  EXPECT_NE(model_.complete("a", options).text, first);
}

TEST_F(Library, CallbacksCancel) {
  GenerateOptions options = greedy(9);
  options.on_text = [](std::string_view piece) { return piece != "c"; };
  const Reply cut = model_.complete("a", options);
  EXPECT_EQ(cut.stop, Stop::kCancelled);
  EXPECT_EQ(cut.text, "bc");

  options.on_prompt = [](uint64_t, uint64_t) { return false; };
  const Reply unread = model_.complete("x", options);
  EXPECT_EQ(unread.stop, Stop::kCancelled);
  EXPECT_EQ(unread.answer_tokens, 0);
  EXPECT_EQ(model_.complete("x", greedy(2)).text, "yz");
}

TEST_F(Library, StaysUsableAfterFailuresAndAMove) {
  EXPECT_TRUE(fails_with("no message", [&] { model_.chat({}); }));
  EXPECT_TRUE(fails_with("is not a role", [&] { model_.chat({{"narrator", "a"}}); }));
  EXPECT_TRUE(fails_with("empty", [&] { model_.complete(""); }));
  EXPECT_TRUE(fails_with("context holds 256", [&] { model_.complete(std::string(kContext + 1, 'a')); }));
  EXPECT_TRUE(fails_with("temp", [&] { model_.complete("a", {.temperature = -1}); }));
  GenerateOptions nested = greedy(2);
  nested.on_text = [&](std::string_view) { return model_.complete("a").text.empty(); };
  EXPECT_TRUE(fails_with("one at a time", [&] { model_.complete("a", nested); }));

  Model moved = std::move(model_);
  EXPECT_EQ(moved.complete("a", greedy(2)).text, "bc");
}

TEST_F(Library, LoadingReportsProgressAndNamesFailures) {
  double share = 0;
  LoadOptions options = on_cpu();
  options.on_progress = [&](uint64_t done, uint64_t total) { share = static_cast<double>(done) / total; };
  const Model second(file_, options);
  EXPECT_EQ(share, 1);

  options.on_progress = [](uint64_t, uint64_t) { throw std::runtime_error("given up"); };
  EXPECT_TRUE(fails_with("given up", [&] { return Model(file_, options); }));
  EXPECT_TRUE(fails_with("absent.gguf", [&] { return Model(folder_ / "absent.gguf"); }));
  EXPECT_TRUE(fails_with("context", [&] { return Model(file_, {.context = 0}); }));
}

}  // namespace
}  // namespace moraine
