#pragma once

#include <string>
#include <string_view>

#include "server/dialects/field.h"

// The content of messages. A client sends its history again with every turn, so refusing any of it would end the
// conversation for good. What the model cannot take becomes a note instead.
namespace moraine::server {

/// Tells the model that something is missing, and that it reads only what is `readable`.
std::string omission_note(std::string_view type, std::string_view readable = "text");

/// The text of one part of a message, or a note in its place.
std::string read_part(const Field& part, std::string_view readable = "text");
/// A string, a part or a list of parts. Empty if absent.
std::string read_text(const Field& content);
void append_text(std::string& text, std::string_view more, std::string_view separator = "\n");

/// Whether a part is an image, audio, a video or a file that is not text.
bool is_media(const Field& part);

}  // namespace moraine::server
