#include <fmt/format.h>

#include "base/printable.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/model_argument.h"
#include "gguf/reader.h"
#include "hub/json.h"
#include "platform/terminal.h"
#include "text/chat_template.h"
#include "text/text_file.h"
#include "text/token_list.h"
#include "text/tokenizer.h"

namespace moraine::cli {
namespace {

struct TokenizeArguments {
  ModelArgument model;
  std::optional<std::string> text;
  std::optional<std::filesystem::path> file;
  std::optional<std::string> output;
  std::optional<std::string> system;
  std::optional<std::filesystem::path> template_file;
  bool decode = false;
  bool chat = false;
  bool conversation = false;
  bool literal = false;
  bool no_bos = false;

  bool uses_template() const { return chat || conversation; }
};

void check(const TokenizeArguments& options) {
  if (options.text && options.file) fail<UsageError>("Give either TEXT or --file, not both.");
  if (options.decode + options.chat + options.conversation > 1) {
    fail<UsageError>("Give only one of --decode, --chat and --conversation.");
  }
  if (options.system && !options.chat) fail<UsageError>("--system needs --chat.");
  if (options.template_file && !options.uses_template()) fail<UsageError>("--template needs --chat or --conversation.");
  if ((options.literal || options.no_bos) && (options.decode || options.uses_template())) {
    fail<UsageError>("--literal and --no-bos are for plain text, not for --decode, --chat or --conversation.");
  }
}

OrderedJson conversation_of(const std::string& input, const TokenizeArguments& options) {
  // `parse_json` explains faults and limits the nesting, but it sorts the keys, whose order a template prints.
  if (options.conversation) hub::parse_json(input, "The conversation");
  OrderedJson json = options.conversation ? OrderedJson::parse(input) : OrderedJson::array();
  if (options.system) json.push_back({{"role", "system"}, {"content", *options.system}});
  if (options.chat) json.push_back({{"role", "user"}, {"content", input}});
  if (json.is_array()) return {{"messages", std::move(json)}};
  return json;
}

std::vector<text::Token> tokens_of(const std::string& input, const TokenizeArguments& options,
                                   const gguf::Metadata& metadata, const text::Tokenizer& tokenizer) {
  if (options.decode) return text::parse_token_list(input, tokenizer.size());
  if (options.uses_template()) {
    const auto chat = options.template_file
                          ? text::ChatTemplate(text::read_text_file(*options.template_file), tokenizer)
                          : text::ChatTemplate(metadata, tokenizer);
    return chat.encode(conversation_of(input, options));
  }
  const text::Special special = options.literal ? text::Special::kNone : text::Special::kAll;
  return options.no_bos ? tokenizer.encode(input, special) : tokenizer.encode_prompt(input, special);
}

void print(std::span<const text::Token> tokens, std::string_view output, const text::Tokenizer& tokenizer) {
  if (output == "ids") fmt::print("{}\n", fmt::join(tokens, ","));
  if (output == "count") fmt::print("{}\n", tokens.size());
  if (output == "text") {
    // Any bytes go to a file or a pipe as they are.
    const std::string bytes = tokenizer.decode(tokens);
    const std::string shown = platform::output_is_terminal() ? printable(bytes, "\n\t") + "\n" : bytes;
    std::fwrite(shown.data(), 1, shown.size(), stdout);
  }
  if (output == "pieces") {
    for (const text::Token token : tokens) {
      fmt::print("{}\t\"{}\"{}\n", token, printable(tokenizer.piece(token)),
                 tokenizer.is_control(token) ? "\tcontrol" : "");
    }
  }
}

void tokenize(const TokenizeArguments& options) {
  check(options);
  const gguf::Reader model(options.model.resolve());
  const text::Tokenizer tokenizer(model.metadata());
  const std::string input = options.text ? *options.text : text::read_text_file(options.file.value_or("-"));
  print(tokens_of(input, options, model.metadata(), tokenizer),
        options.output.value_or(options.decode ? "text" : "ids"), tokenizer);
}

}  // namespace

Command tokenize_command() {
  Command command{"tokenize", "Turn text or a conversation into token ids, or ids into text",
                  "moraine tokenize model.gguf \"Hello, world\" -o pieces\n"
                  "moraine tokenize model.gguf --chat \"Hello\" -o text\n"
                  "moraine tokenize model.gguf --decode 19556,28,905"};
  auto& options = command.keep<TokenizeArguments>();
  options.model.add_to(command);
  command.option("TEXT", options.text, "The input; without it or --file, standard input");
  command.option("-f,--file", options.file, "Read the input from a file").value_name("FILE");
  command.option("-o,--output", options.output, "What to print; ids by default, text with --decode")
      .choices({"ids", "pieces", "count", "text"});
  command.flag("--literal", options.literal, "Treat spellings such as <|im_end|> as ordinary text");
  command.flag("--no-bos", options.no_bos, "Add no BOS token, even if the model asks for one");
  command.flag("--decode", options.decode, "The input is token ids");
  command.flag("--chat", options.chat, "The input is a user's message, for the chat template");
  command.option("--system", options.system, "A system message for --chat");
  command.flag("--conversation", options.conversation,
               "The input is JSON: messages, or an object of the template's variables");
  command.option("--template", options.template_file, "Use this Jinja file instead of the model's template")
      .value_name("FILE");
  command.action = [&options] { tokenize(options); };
  return command;
}

}  // namespace moraine::cli
