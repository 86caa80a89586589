#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moraine::text {

/// A part of a reply.
struct Piece {
  enum class Kind {
    kReasoning,
    kContent,
    kCall,       ///< Opens a call. Its text is the tool's name.
    kArguments,  ///< More of the JSON object of the latest call's arguments.
  };

  Kind kind = Kind::kContent;
  std::string text;  ///< Never empty.

  bool operator==(const Piece&) const = default;
};

/// Adds the text to the last piece if that is of its kind, unless it opens a call.
inline void append(std::vector<Piece>& pieces, Piece::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (pieces.empty() || pieces.back().kind != kind || kind == Piece::Kind::kCall) pieces.push_back({kind});
  pieces.back().text += text;
}

}  // namespace moraine::text
