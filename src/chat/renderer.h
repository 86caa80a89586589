#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "chat/image_layout.h"
#include "text/chat_template.h"
#include "text/reply/format.h"

namespace moraine::chat {

/// Turns a conversation into a prompt with a chat template. What the template accepts is found by trial once, and not
/// for each request, so that every turn of a conversation is laid out alike. Threads may use one at once.
class Renderer {
 public:
  /// Fails if `source` does not parse. A model with a tower has an `image_placeholder`.
  Renderer(std::string_view source, const text::Tokenizer& tokenizer, std::string_view image_placeholder = {});

  const text::ReplyFormat& format() const { return format_; }
  /// The control tokens that the reply parser must see.
  const std::vector<text::Token>& markup() const { return markup_; }

  /// The prompt up to where the answer starts, without the text of a message that is continued. A conversation that
  /// the template refuses is made plainer until it is accepted. Throws `Error` if it never is.
  RenderedPrompt render(Conversation conversation) const;

 private:
  bool keeps_later_system_messages() const;
  std::string word_for_effort(const std::string& effort) const;

  text::ChatTemplate template_;
  ImageLayout layout_;
  text::ReplyFormat format_;
  text::TemplateHints hints_;
  std::vector<text::Token> markup_;
  bool keeps_system_;
  std::map<std::string, std::string> efforts_;  ///< The template's word for each; empty if it has none.
};

}  // namespace moraine::chat
