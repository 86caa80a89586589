#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer.h"

namespace moraine::text {

namespace jinja {
class Template;
}

struct Message {
  std::string role;  ///< `system`, `user`, `assistant` or `tool`.
  std::string content;
};

/// Lays a conversation out as the model was trained to read it. Only the template's own text can spell a control
/// token, so nothing in a message ends a turn. Threads may use one at once.
class ChatTemplate {
 public:
  /// `source` is Jinja. Fails if it does not parse.
  ChatTemplate(std::string_view source, Tokenizer tokenizer);
  /// The model's own template. Fails, with the remedy, if it has none.
  ChatTemplate(const gguf::Metadata& metadata, Tokenizer tokenizer);

  /// The whole prompt, to which no BOS should be added. With `add_generation_prompt` it ends where the assistant's
  /// answer starts. What precedes `</think>` in an earlier answer is its reasoning, as a `Narrator` writes it.
  std::vector<Token> encode(std::span<const Message> messages, bool add_generation_prompt = true) const;

  /// `variables` is an object with `messages` and whatever else the template reads: `tools`, `enable_thinking` and so
  /// on. `add_generation_prompt` is true unless it is given.
  std::vector<Token> encode(const nlohmann::ordered_json& variables) const;
  /// The text that `encode` tokenises.
  MarkedText render(const nlohmann::ordered_json& variables) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
  Tokenizer tokenizer_;
  bool reads_reasoning_;
};

}  // namespace moraine::text
