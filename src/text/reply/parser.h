#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/piece.h"
#include "text/reply/rules.h"

namespace moraine::text {

/// Sorts a model's text into reasoning, content and tool calls as it arrives, in linear time. However the text is
/// split, the pieces add up to the same. No text makes it fail: what is not a call is content.
class ReplyParser {
 public:
  enum class End {
    kTurn,  ///< The model ended its turn. A call that only lacks its closing marks is recovered.
    kCut,   ///< A limit ended it. An unfinished call is content, unless it was being streamed.
  };

  /// Fails for too many stop strings.
  explicit ReplyParser(const ReplyRules& rules);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  /// The pieces that `text` settles. They are valid UTF-8 if `text` is.
  std::vector<Piece> push(std::string_view text);
  /// What was held back. It may still complete a stop string.
  std::vector<Piece> finish(End end);

  /// Whether a stop string has come, or the only call that the rules allow. Later text is ignored.
  bool is_over() const;
  /// The stop string that ended the reply.
  const std::optional<std::string>& stop() const;
  bool is_reasoning() const;
  /// Closes the reasoning. A thinking budget makes the model say it: encode it with `Special::kAll`, and pass the
  /// tokens to the parser and the constraint like any others.
  std::string end_of_reasoning() const;

 private:
  class Machine;

  std::unique_ptr<Machine> machine_;
};

}  // namespace moraine::text
