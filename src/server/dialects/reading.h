#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "server/dialects/chat_types.h"
#include "server/dialects/content.h"
#include "server/dialects/content_reader.h"
#include "server/dialects/dialect.h"

// What the dialects' parsers have in common.
namespace moraine::server {

inline constexpr int kMaxAlternatives = 20;
inline constexpr size_t kMaxEmbeddingInputs = 2048;

/// A request with what every API spells alike: `stream`, the sampling fields and llama-server's additions. It refuses
/// `n` and `n_probs`, unless the caller reads them itself and lists them as its `own`.
GenerationRequest read_generation(const Field& body, std::initializer_list<std::string_view> own = {});
/// A text, a list of token ids, or a list of up to `most` of these. The result is not empty.
std::vector<RawPrompt> read_raw_prompts(const Field& field, size_t most);
void read_prompts(ParsedBody& parsed, const Field& prompts);
/// After the prompts.
void read_choices(ParsedBody& parsed, const Field& count);
/// -1 is no limit, as in llama-server.
std::optional<int> read_token_limit(const Field& limit);
/// One string or a list of them.
std::vector<std::string> read_stop(const Field& stop);
/// Refuses each of these fields that asks for anything.
void refuse_unsupported(const Field& body, std::initializer_list<std::string_view> names);

/// The assistant's message that is being put together from an API's separate items, or else a new one.
Message& assistant_turn(Conversation& chat);
/// The arguments of an earlier call, as an object.
std::string read_arguments(const Field& arguments);
std::string arguments_object(const std::string& text);
/// Checks the newest message of `origin`, which the chat has been read from, and merges the leading system messages.
void settle_messages(Conversation& chat, const Field& origin, const ContentReader& reader);
/// Marks a final message of the assistant's as one to be continued.
void continue_final_answer(Conversation& chat);

std::string read_tool_name(const Field& name);
/// `schema_key` is the API's name for the schema of the arguments.
Tool read_tool(const Field& declaration, std::string_view schema_key);
/// Refuses a name that is taken, and too many tools.
void add_tool(Conversation& chat, Tool tool, const Field& declaration);
/// Sets the mode and the name, and refuses a choice that the tools cannot meet.
void choose_tool(Conversation& chat, ToolChoice::Mode mode, const std::string& name, const Field& choice);

/// Maps the levels of all APIs to three. Says nothing of whether the model thinks.
std::string read_effort(const Field& effort);
/// Reads `chat_template_kwargs` and `thinking_budget_tokens`, which overrule the API's own fields.
void read_template_options(Conversation& chat, const Field& body);

}  // namespace moraine::server
