#include "chat/image_layout.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"

namespace moraine::chat {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kIndexDigits = 8;

Json text_part(std::string_view text) { return {{"type", "text"}, {"text", text}}; }
Json image_part() { return {{"type", "image"}}; }

/// What the template writes between the words `Before` and `After` of the last message, if it shows both.
std::optional<std::string> try_content(const text::ChatTemplate& format, const Json& content, bool is_result = false) {
  constexpr std::string_view kBefore = "Before";
  Conversation sample{.messages = {{Message::Role::kUser, "Question"}}};
  if (is_result) {
    sample.messages.push_back({.role = Message::Role::kAssistant, .calls = {{"call00001", "look", "{}"}}});
    sample.messages.push_back({.role = Message::Role::kTool, .call_id = "call00001"});
  }
  Json variables = template_variables(sample);
  variables["messages"].back()["content"] = content;
  try {
    const std::string text(format.render(variables).view());
    const size_t before = text.rfind(kBefore), after = text.find("After", before);
    if (after == std::string::npos) return std::nullopt;
    return text.substr(before + kBefore.size(), after - before - kBefore.size());
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

ImageMarks::ImageMarks(std::vector<Message>& messages) {
  for (Message& message : messages) {
    if (message.images.empty()) continue;
    if (stem_.empty()) {
      std::random_device random;
      stem_ = fmt::format("image{:08x}{:08x}{:08x}", random(), random(), random());
    }
    std::string marked;
    size_t done = 0;
    for (PlacedImage& placed : std::exchange(message.images, {})) {
      marked.append(message.content, done, placed.at - done);
      marked += fmt::format("{}{:0{}}", stem_, images_.size(), kIndexDigits);
      images_.push_back(std::move(placed.image));
      done = placed.at;
    }
    message.content = marked.append(message.content, done);
  }
}

std::vector<ImageMarks::Found> ImageMarks::find_in(std::string_view text) const {
  std::vector<Found> found;
  for (size_t at = 0; !empty() && (at = text.find(stem_, at)) != std::string_view::npos; at += stem_.size()) {
    const std::string_view digits = text.substr(at + stem_.size(), kIndexDigits);
    size_t index = SIZE_MAX;
    std::from_chars(digits.data(), digits.data() + digits.size(), index);
    if (index < images_.size()) found.push_back({at, at + stem_.size() + digits.size(), images_[index]});
  }
  return found;
}

ImageLayout::ImageLayout(const text::ChatTemplate& format, std::string placeholder)
    : placeholder_(std::move(placeholder)), spelling_(placeholder_) {
  needs_parts_ = !try_content(format, "Before After") && try_content(format, Json::array({text_part("Before After")}));
  if (placeholder_.empty()) return;
  const Json parts = Json::array({text_part("Before"), image_part(), text_part("After")});
  const std::string in_question = try_content(format, parts).value_or("");
  takes_user_images_ = in_question.find(placeholder_) != std::string::npos;
  takes_tool_images_ = try_content(format, parts, true).value_or("").find(placeholder_) != std::string::npos;
  if (takes_user_images_) spelling_ = trim(in_question);
}

RenderedPrompt ImageLayout::render(const text::ChatTemplate& format, Json variables, const ImageMarks& marks) const {
  if (!marks.empty()) {
    if (placeholder_.empty()) fail("The model has no vision tower, and so takes no images.");
    Json with_parts = variables;
    const std::vector<SharedImage> images = split_into_parts(with_parts["messages"], marks, true);
    if (auto prompt = place(spell_out(format.render(with_parts), marks), images)) return std::move(*prompt);
  }
  if (needs_parts_) split_into_parts(variables["messages"], marks, false);
  text::MarkedText prompt = format.render(variables);
  if (marks.empty()) return {std::move(prompt)};

  // The template has dropped or repeated a message. Only the marks can tell which images are left.
  std::vector<SharedImage> images;
  for (ImageMarks::Found& mark : marks.find_in(prompt.view())) images.push_back(std::move(mark.image));
  if (auto placed = place(spell_out(prompt, marks), images)) return std::move(*placed);
  fail("The chat template writes {} where there is no image.", placeholder_);
}

std::vector<SharedImage> ImageLayout::split_into_parts(Json& messages, const ImageMarks& marks,
                                                       bool with_images) const {
  std::vector<SharedImage> images;
  for (Json& message : messages) {
    if (!message["content"].is_string()) continue;
    const std::string_view text = message["content"].get_ref<const std::string&>();
    const bool takes_images = with_images && (message["role"] == "tool" ? takes_tool_images_ : takes_user_images_);
    Json parts = Json::array();
    size_t done = 0;
    for (ImageMarks::Found& mark : marks.find_in(text)) {
      images.push_back(std::move(mark.image));
      if (!takes_images) continue;
      if (mark.begin > done) parts.push_back(text_part(text.substr(done, mark.begin - done)));
      parts.push_back(image_part());
      done = mark.end;
    }
    if (parts.empty() && !needs_parts_) continue;
    if (parts.empty() || done < text.size()) parts.push_back(text_part(text.substr(done)));
    message["content"] = std::move(parts);
  }
  return images;
}

text::MarkedText ImageLayout::spell_out(const text::MarkedText& prompt, const ImageMarks& marks) const {
  text::MarkedText spelled;
  size_t done = 0;
  for (const ImageMarks::Found& mark : marks.find_in(prompt.view())) {
    spelled.append(prompt.substr(done, mark.begin - done));
    spelled.append(spelling_);
    done = mark.end;
  }
  spelled.append(prompt.substr(done));
  return spelled;
}

std::optional<RenderedPrompt> ImageLayout::place(text::MarkedText prompt,
                                                 const std::vector<SharedImage>& images) const {
  std::vector<PlacedImage> placed;
  for (size_t at = 0; (at = prompt.view().find(placeholder_, at)) != std::string_view::npos; ++at) {
    bool is_the_templates = true;
    for (size_t i = 0; i < placeholder_.size(); ++i) is_the_templates &= prompt.mark(at + i) == text::Special::kAll;
    if (!is_the_templates) continue;
    if (placed.size() == images.size()) return std::nullopt;
    placed.push_back({at, images[placed.size()]});
  }
  if (placed.size() < images.size()) return std::nullopt;
  return RenderedPrompt{std::move(prompt), std::move(placed)};
}

}  // namespace moraine::chat
