#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "server/dialects/chat_types.h"
#include "server/dialects/dialect.h"
#include "server/dialects/field.h"

namespace moraine::server {

/// Reads the content of one request's messages, with the images of the user and of tools if the model has a tower.
/// Images come only as data: nothing that a request names is fetched or opened. One that cannot be read becomes a note.
class ContentReader {
 public:
  explicit ContentReader(const Stamp& stamp) : open_image_(stamp.open_image) {}

  bool takes_images() const { return open_image_ != nullptr; }

  /// Adds a string, a part or a list of parts to a message that has its role.
  void add_content(Message& message, const Field& content);
  void add_part(Message& message, const Field& part);
  /// Adds Ollama's list of files in base64. With `is_newest`, it refuses what would become a note.
  void add_images(Message& message, const Field& images, bool is_newest);

  /// Refuses the last of `messages`, which `chat` has been read from, if it is malformed or if the user has just
  /// attached media to it that cannot be read. That is no history yet, so the client can still mend it.
  void check_newest_message(const Conversation& chat, const Field& messages) const;

 private:
  struct Fault {
    Field image;
    std::string cause;

    [[noreturn]] void refuse() const;
  };

  bool takes_images_in(const Message& message) const;
  /// `field` is a part, or a file in base64.
  void add_image(Message& message, const Field& field);

  const ImageOpener& open_image_;
  int images_ = 0;
  std::optional<Fault> last_fault_;
};

}  // namespace moraine::server
