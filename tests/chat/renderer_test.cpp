#include "chat/renderer.h"

#include <gtest/gtest.h>

#include <fmt/core.h>
#include "image/picture.h"
#include "text/toy_vocabulary.h"

namespace moraine::chat {
namespace {

using Role = Message::Role;

constexpr std::string_view kPlaceholder = "<image>";
/// Writes the content of the message `m`, be it a string or parts.
constexpr std::string_view kContent =
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{{ '(<image>)' if part.type == 'image' else part.text }}{% endfor %}{% endif %}";

/// A GIF file's header. The width tells the images of a test apart.
PlacedImage image_at(size_t at, char width) {
  using namespace std::string_literals;
  return {at, image::Image::open("GIF89a"s + width + "\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2"s)};
}

/// The prompt, with each image's width after its placeholder.
std::string rendered(std::string_view each_message, std::vector<Message> messages) {
  text::Vocabulary vocabulary = text::byte_vocabulary("llama4");
  text::add_token(vocabulary, std::string(kPlaceholder), text::TokenType::kControl);
  const Renderer renderer(fmt::format("{{% for m in messages %}}{}{{% endfor %}}", each_message),
                          text::Tokenizer(vocabulary), kPlaceholder);
  const RenderedPrompt prompt = renderer.render({.messages = std::move(messages)});
  std::string text(prompt.text.view());
  for (auto placed = prompt.images.rbegin(); placed != prompt.images.rend(); ++placed)
    text.insert(placed->at + kPlaceholder.size(), std::to_string(placed->image->width()));
  return text;
}

TEST(Images, StayBetweenTheirTextsAndCannotBeSpelled) {
  const Message question{.content = "a <image> b", .images = {image_at(0, 1), image_at(10, 2), image_at(10, 3)}};
  EXPECT_EQ(rendered(kContent, {question}), "(<image>1)a <image> (<image>2)(<image>3)b");
}

TEST(Images, ReachATemplateThatTakesOnlyStrings) {
  EXPECT_EQ(rendered("{{ '[' + m.content + ']' }}", {{.content = "ab", .images = {image_at(1, 1)}}}), "[a<image>1b]");
}

TEST(Images, ReachATemplateThatTakesOnlyParts) {
  constexpr std::string_view kParts =
      "{% for p in m.content %}{{ '<image>' if p.type == 'image' else p.text }};{% endfor %}";
  EXPECT_EQ(rendered(kParts, {{.content = "a"}, {.role = Role::kAssistant, .content = "b"}}), "a;b;");
  EXPECT_EQ(rendered(kParts, {{.content = "a", .images = {image_at(1, 1)}}}), "a;<image>1;");
}

TEST(Images, OfAToolAreWrittenAsTheUsersWhereTheTemplateHasNoPlaceForThem) {
  const std::string layout =
      "{% if m.role == 'tool' %}{{ '[' + m.content + ']' }}{% else %}" + std::string(kContent) +
      R"({% endif %}{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %})";
  const std::string prompt =
      rendered(layout, {{.content = "Look", .images = {image_at(0, 1)}},
                        {.role = Role::kAssistant, .calls = {{"1", "see", "{}"}}},
                        {.role = Role::kTool, .content = "ab", .call_id = "1", .images = {image_at(1, 2)}}});
  EXPECT_TRUE(prompt.starts_with("(<image>1)Look<tool_call>")) << prompt;
  EXPECT_TRUE(prompt.ends_with("[a(<image>2)b]")) << prompt;
}

TEST(Images, SurviveTheJoiningOfTurns) {
  const std::string layout =
      "{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('Take turns') }}{% endif %}";
  EXPECT_EQ(rendered(layout + std::string(kContent),
                     {{.content = "a", .images = {image_at(1, 1)}}, {.content = "b", .images = {image_at(0, 2)}}}),
            "a(<image>1)\n\n(<image>2)b");
}

TEST(Images, AreDroppedWithTheirMessage) {
  const std::vector<Message> messages = {{.content = "a", .images = {image_at(1, 1)}},
                                         {.role = Role::kAssistant, .content = "b"},
                                         {.content = "c", .images = {image_at(1, 2)}}};
  EXPECT_EQ(rendered(fmt::format("{{% if loop.last %}}{}{{% endif %}}", kContent), messages), "c(<image>2)");
}

}  // namespace
}  // namespace moraine::chat
