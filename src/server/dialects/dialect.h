#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/dialects/api_error.h"
#include "server/dialects/chat_types.h"
#include "server/dialects/field.h"

namespace moraine::server {

/// Turns the events of one request into the bytes of its response.
class Writer {
 public:
  virtual ~Writer() = default;

  /// For a stream, whole frames, perhaps none. Otherwise nothing until the last `Ended`, which yields the JSON body.
  /// `answer` says whose event it is, where a request has several: the choices of its first prompt are counted first.
  virtual std::string write(const Event& event, size_t answer) = 0;
  /// For a stream, after `Started`: a frame that says nothing but keeps the client from timing out.
  virtual std::string keep_alive() = 0;
  /// For a stream, after `Started`: the frames that end it with an error.
  virtual std::string fail(const ApiError& error) = 0;
};

/// Turns a file into an image that the model can take, or throws `Error`.
using ImageOpener = std::function<chat::SharedImage(std::string file)>;

/// The model that serves a request, and what the response says of its origin.
struct Stamp {
  std::string model;
  std::string id;       ///< Letters and digits, unique to the request. The ids of messages and calls derive from it.
  int64_t created = 0;  ///< Unix time.
  ImageOpener open_image{};  ///< Null for a model without a tower. It is only for parsing.
};

struct ParsedBody {
  GenerationRequest request;
  std::unique_ptr<Writer> writer{};
  std::vector<Prompt> further_prompts{};  ///< They share the rest of the request.
  int choices = 1;                        ///< Answers to each prompt. With none, the model is only loaded.
  bool unloads = false;                   ///< Whether the model is to be unloaded afterwards, or instead.

  size_t answers() const { return (1 + further_prompts.size()) * choices; }
};

/// One API. It has no state, so threads may share it.
class Dialect {
 public:
  virtual ~Dialect() = default;

  /// Throws `ApiError`, and nothing else, whatever the body holds.
  virtual ParsedBody parse(const Field& body, const Stamp& stamp) const = 0;
  /// The JSON to send with `error.status()`.
  virtual std::string error_body(const ApiError& error) const = 0;
  virtual std::string_view stream_type() const { return "text/event-stream; charset=utf-8"; }
};

const Dialect& chat_completions();   ///< POST /v1/chat/completions
const Dialect& completions();        ///< POST /v1/completions
const Dialect& responses();          ///< POST /v1/responses
const Dialect& messages();           ///< POST /v1/messages, and /v1/messages/count_tokens
const Dialect& embeddings();         ///< POST /v1/embeddings
const Dialect& llama_completion();   ///< POST /completion
const Dialect& llama_infill();       ///< POST /infill
const Dialect& ollama_chat();        ///< POST /api/chat
const Dialect& ollama_generate();    ///< POST /api/generate
const Dialect& ollama_embed();       ///< POST /api/embed
const Dialect& ollama_embeddings();  ///< POST /api/embeddings, which is older

/// The answer to /v1/messages/count_tokens.
std::string token_count_body(int tokens);

struct ModelCard {
  std::string name;
  int64_t created = 0;     ///< Unix time.
  int context_tokens = 0;  ///< 0 until the model has been loaded.
};

// The answers to GET /v1/models and /v1/models/NAME, which the clients of both OpenAI and Anthropic can read.
std::string model_list_body(const std::vector<ModelCard>& models);
std::string model_body(const ModelCard& model);

}  // namespace moraine::server
