#include "server/dialects/content_reader.h"

#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>

#include "server/dialects/content.h"

namespace moraine::server {
namespace {

constexpr int kMaxImages = 1024;  ///< In one request. A file of a few bytes may take a second to verify.

bool is_image(const Field& part) {
  const std::string type = part.is_object() ? part["type"].as_text() : "";
  return type == "image" || type == "image_url" || type == "input_image" || type == "computer_screenshot";
}

/// Takes both alphabets, with or without padding and line breaks.
std::string from_base64(std::string text) {
  namespace base64 = boost::beast::detail::base64;
  std::erase_if(text, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.erase(text.find_last_not_of('=') + 1);
  std::string bytes(base64::decoded_size(text.size()) + 3, '\0');
  const auto [written, read] = base64::decode(bytes.data(), text.data(), text.size());
  if (read < text.size()) fail("Its data is not base64.");
  bytes.resize(written);
  return bytes;
}

/// The file in a part of any API, or in a string of Ollama's.
std::string file_in(const Field& field) {
  constexpr std::string_view kEncoding = ";base64,";
  const Field source = field.is_object() && field["source"].is_object() ? field["source"] : field;
  const Field data = source.is_object() ? source["data"] : source;
  const Field link = source.is_object() ? source["image_url"].otherwise(source["url"]) : source;
  std::string text = data.otherwise(link.is_object() ? link["url"] : link).as_text();
  if (const size_t at = text.starts_with("data:") ? text.find(kEncoding) : std::string::npos; at != std::string::npos)
    return from_base64(std::move(text.erase(0, at + kEncoding.size())));
  if (!data) fail("This server fetches no URL and opens no file. Send the image itself, in base64.");
  return from_base64(std::move(text));
}

/// Templates put nothing between an image and a text.
void add_text(Message& message, std::string text) {
  if (message.content.empty()) return message.content.swap(text);  // It may be tens of megabytes.
  const bool follows_image = !message.images.empty() && message.images.back().at == message.content.size();
  append_text(message.content, text, follows_image ? "" : "\n");
}

}  // namespace

void ContentReader::Fault::refuse() const {
  // The refusal adds the last full stop.
  image.refuse(worded("cannot be read as an image. {}", Wording::own(cause.substr(0, cause.rfind('.')))));
}

bool ContentReader::takes_images_in(const Message& message) const {
  return takes_images() && (message.role == Message::Role::kUser || message.role == Message::Role::kTool);
}

void ContentReader::add_content(Message& message, const Field& content) {
  if (content.is_array()) {
    for (const Field& part : content.items()) add_part(message, part);
  } else if (takes_images_in(message) && is_image(content)) {
    add_image(message, content);
  } else {
    add_text(message, read_text(content));
  }
}

void ContentReader::add_part(Message& message, const Field& part) {
  if (!takes_images_in(message)) return add_text(message, read_part(part));
  if (is_image(part)) return add_image(message, part);
  add_text(message, read_part(part, "text and images"));
}

void ContentReader::add_images(Message& message, const Field& images, bool is_newest) {
  if (images.is_blank()) return;
  if (!takes_images_in(message)) {
    if (is_newest) images.refuse("cannot be read; this server reads only text");
    return add_text(message, omission_note("image"));
  }
  // As in Ollama, they come before the text.
  const std::string text = std::exchange(message.content, {});
  std::vector<chat::PlacedImage> own = std::exchange(message.images, {});
  for (const Field& image : images.is_array() ? images.items() : std::vector{images}) {
    last_fault_.reset();
    add_image(message, image);
    if (is_newest && last_fault_) last_fault_->refuse();
  }
  add_text(message, text);
  for (auto& [at, image] : own) message.images.push_back({message.content.size() - text.size() + at, std::move(image)});
}

void ContentReader::add_image(Message& message, const Field& field) {
  try {
    if (++images_ > kMaxImages) fail("A request may have at most {} images.", kMaxImages);
    message.images.push_back({message.content.size(), open_image_(file_in(field))});
  } catch (const Error& error) {
    last_fault_ = {field, error.what()};
    add_text(message, chat::image_note(error.what()));
  }
}

void ContentReader::check_newest_message(const Conversation& chat, const Field& messages) const {
  const Field message = messages.items().back();
  if (message["type"].as_text() == "item_reference") {
    message.refuse("is an item_reference, but nothing is stored; send the item itself");
  }
  if (!message["role"] && message["type"]) return;
  const std::string role = message["role"].one_of({"system", "developer", "user", "assistant", "tool", "function"});
  if (role != "user") return;
  const Field content = message["content"];
  if (content.is_string()) return;
  if (!content.is_array())
    content.refuse(Wording::own(content ? "must be a string or an array of parts" : "is missing"));

  // Some agents pass on a tool's image as the user's. Others join a message that was refused to the next one.
  const size_t count = chat.messages.size();
  if (count > 1 && chat.messages[count - 2].role == Message::Role::kTool) return;
  const std::vector<Field> parts = content.items();
  if (std::ssize(parts) - std::ranges::count_if(parts, is_media) > 1) return;
  for (const Field& part : parts) {
    if (last_fault_ && last_fault_->image.is(part)) last_fault_->refuse();
    if (!is_media(part) || (takes_images() && is_image(part))) continue;
    part.refuse(worded("is of type '{:.64}', but this server reads only {}", part["type"].as_text(),
                       Wording::own(takes_images() ? "text and images" : "text: no images, audio or files")));
  }
}

}  // namespace moraine::server
