#include "server/dialects/content.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace moraine::server {
namespace {

std::string titled(const Field& part, const Field& body) {
  std::string text = part["title"].as_text();
  append_text(text, part["context"].as_text());
  append_text(text, read_text(body));
  return text;
}

std::optional<std::string> text_in(const Field& part) {
  if (!part.is_object() || (!part["type"] && !part["text"])) return part.as_text();
  const std::string type = part["type"].as_text();
  if (type == "refusal") return part["refusal"].as_text();
  if (type == "tool_reference") return part["tool_name"].as_text();
  if (type == "search_result") return titled(part, part["content"]);
  if (const Field source = part["source"]; type == "document" && source.is_object()) {
    const std::string kind = source["type"].as_text();
    if (kind == "text" || kind == "content") return titled(part, source[kind == "text" ? "data" : "content"]);
  }
  if (type == "text" || type.ends_with("_text") || part["text"].is_string()) return part["text"].as_text();
  return std::nullopt;
}

}  // namespace

/// The type comes first, since `text_in` copies a part's text.
bool is_media(const Field& part) {
  const std::string type = part.is_object() ? part["type"].as_text() : "";
  return std::ranges::any_of(std::initializer_list<std::string_view>{"image", "audio", "video", "file", "document"},
                             [&](std::string_view word) { return type.find(word) != std::string::npos; }) &&
         !text_in(part);
}

std::string omission_note(std::string_view type, std::string_view readable) {
  return fmt::format("[Content of type '{:.64}' was left out here, as this model reads only {}.]", type, readable);
}

std::string read_part(const Field& part, std::string_view readable) {
  std::optional<std::string> text = text_in(part);
  return text ? std::move(*text) : omission_note(part["type"].as_text(), readable);
}

std::string read_text(const Field& content) {
  if (!content.is_array()) return content.is_object() && !content["text"] ? content.json() : read_part(content);
  std::string text;
  for (const Field& part : content.items()) append_text(text, read_part(part));
  return text;
}

void append_text(std::string& text, std::string_view more, std::string_view separator) {
  if (!text.empty() && !more.empty()) text += separator;
  text += more;
}

}  // namespace moraine::server
