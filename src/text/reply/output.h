#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/reply/piece.h"
#include "text/reply/rules.h"
#include "text/reply/stop_strings.h"

namespace moraine::text {

/// Collects a parser's pieces. It drops the white space that only sets markup apart, and applies the stop strings.
class Output {
 public:
  /// Where there are tools, white space in the content waits for what follows it.
  explicit Output(const ReplyRules& rules)
      : stops_(rules.stops), expects_calls_(!rules.tools.empty()), takes_one_call_(!rules.allows_parallel_calls) {}

  void add_reasoning(std::string_view text);
  void add_content(std::string_view text);
  /// `pieces` open calls and give their arguments.
  void add_calls(const std::vector<Piece>& pieces);
  void end_call();
  /// Notes a tag between texts.
  void add_markup();
  void finish();

  std::vector<Piece> take() { return std::exchange(pieces_, {}); }
  const std::optional<std::string>& stop() const { return stops_.stop(); }
  /// A stop string or the only call that is allowed has come. Nothing more is taken.
  bool is_over() const { return has_last_call_ || stop(); }

 private:
  void add_text(Piece::Kind kind, std::string_view text, bool& has_text);
  void emit(Piece::Kind kind, std::string_view text);

  StopStrings stops_;
  bool expects_calls_;
  bool takes_one_call_;
  std::vector<Piece> pieces_;
  std::string gap_;  ///< White space that is held back.
  bool follows_markup_ = false;
  bool has_reasoning_ = false;
  bool has_content_ = false;
  bool has_call_ = false;
  bool has_last_call_ = false;
};

}  // namespace moraine::text
