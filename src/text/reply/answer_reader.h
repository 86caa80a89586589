#pragma once

#include <memory>
#include <span>
#include <string>

#include "text/reply/call_reader.h"
#include "text/reply/finder.h"
#include "text/reply/output.h"

namespace moraine::text {

/// Sorts an answer into content and calls. What proves to be no call is content.
class AnswerReader {
 public:
  /// `types` and `output` must outlive it.
  AnswerReader(const ReplyRules& rules, ParameterTypes& types, Output& output);

  /// Returns false where the byte closes one of a series of messages.
  bool push(char byte);
  /// The bytes that follow are the arguments of a call of this tool.
  void begin_arguments(std::string_view tool);
  /// With `recovers`, a call that only lacks its closing marks counts.
  void finish(bool recovers);

 private:
  bool read_content(char byte);
  void begin_call(std::string_view mark);
  /// What has come between the opener and the call itself.
  std::string_view preamble() const;
  std::unique_ptr<CallReader> reader_for(char first) const;
  bool read_call(char byte);
  void end_call(bool is_sound);

  std::span<const CallSyntax> syntaxes_;
  std::string_view message_close_;
  bool streams_;
  ParameterTypes& types_;
  Output& output_;
  Finder marks_;
  bool awaits_bare_call_;  ///< The answer has had only white space, or the start of what may be such a call.

  std::string opener_;  ///< The mark that began the latest call.
  bool is_in_call_ = false;
  std::unique_ptr<CallReader> reader_;  ///< Null until the call's first byte has shown its syntax.
  std::string held_;                    ///< The call's text, while it may yet prove to be content.
  bool is_passed_on_ = false;
  size_t open_ticks_ = 0;  ///< Those that are yet to close the code block around a call.
  bool follows_call_ = false;
  bool follows_json_ = false;  ///< And the block is still open, so that another object may come.
};

}  // namespace moraine::text
