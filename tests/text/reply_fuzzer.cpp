#include <cstdint>
#include <cstdlib>

#include "text/reply/call_syntax.h"
#include "text/reply/json_text.h"
#include "text/reply/parser.h"
#include "text/utf8.h"

/// The first byte chooses the format and the opening; the rest is a model's reply.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace moraine::text;
  if (size == 0) return 0;
  ReplyParser parser({.format = {reply_syntaxes()[data[0] % reply_syntaxes().size()].format},
                      .opening = static_cast<Opening>(data[0] / reply_syntaxes().size() % 3),
                      .tools = {{"f", R"({"properties": {"n": {"type": "integer"}}})"}},
                      .stops = {"aab"}});
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  std::vector<Piece> pieces = parser.push(text.substr(0, valid_prefix(text)));
  for (const Piece& piece : parser.finish(ReplyParser::End::kTurn)) append(pieces, piece.kind, piece.text);
  for (const Piece& piece : pieces) {
    if (piece.text.empty() || (piece.kind == Piece::Kind::kArguments && !is_json(piece.text))) std::abort();
  }
  return 0;
}
