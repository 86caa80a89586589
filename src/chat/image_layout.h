#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "chat/conversation.h"
#include "text/chat_template.h"

namespace moraine::chat {

struct RenderedPrompt {
  text::MarkedText text;
  std::vector<PlacedImage> images{};  ///< Each is at the first byte of its placeholder.
};

/// Stands in for a conversation's images while its messages are moved and joined as plain strings.
class ImageMarks {
 public:
  /// Takes the images out of the messages, and leaves in each one's place a random word, which no text can forge.
  explicit ImageMarks(std::vector<Message>& messages);

  struct Found {
    size_t begin;
    size_t end;
    SharedImage image;
  };
  std::vector<Found> find_in(std::string_view text) const;
  bool empty() const { return images_.empty(); }

 private:
  std::string stem_;
  std::vector<SharedImage> images_;
};

/// Hands a chat template the content of messages in the form that it takes, which is found by trial: a string, or a
/// list of parts. Where it has no place for an image, the image is written into the text as the template writes it in
/// the user's turn, or else as the bare placeholder.
class ImageLayout {
 public:
  /// `placeholder` spells the token that stands for an image. It is empty for a model without a tower.
  ImageLayout(const text::ChatTemplate& format, std::string placeholder);

  /// Renders `variables`, in which each message's content is a string, perhaps with `marks`.
  RenderedPrompt render(const text::ChatTemplate& format, nlohmann::ordered_json variables,
                        const ImageMarks& marks) const;

 private:
  /// Returns the images of all messages, in order.
  std::vector<SharedImage> split_into_parts(nlohmann::ordered_json& messages, const ImageMarks& marks,
                                            bool with_images) const;
  text::MarkedText spell_out(const text::MarkedText& prompt, const ImageMarks& marks) const;
  /// Nothing unless the prompt has one placeholder for each image.
  std::optional<RenderedPrompt> place(text::MarkedText prompt, const std::vector<SharedImage>& images) const;

  std::string placeholder_;
  std::string spelling_;  ///< The placeholder with the tokens that the template puts around it.
  bool needs_parts_ = false;
  bool takes_user_images_ = false;
  bool takes_tool_images_ = false;
};

}  // namespace moraine::chat
