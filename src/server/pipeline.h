#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/chat_renderer.h"
#include "server/dialects/request.h"
#include "server/generation.h"
#include "text/grammar/token_index.h"
#include "text/reply/rules.h"

namespace moraine::server {

/// For what a request leaves open.
struct Defaults {
  engine::Sampling sampling;
  bool keeps_seed = false;  ///< Otherwise each request draws its own.
  std::optional<int> thinking_budget;
};

/// Leads from a request, whatever API it came by, to a job and its events. Threads may use it at once. Its methods
/// throw `Error` for a request that cannot be served.
class Pipeline {
 public:
  /// Without `chat_template`, which is Jinja, only raw prompts can be served.
  Pipeline(text::Tokenizer tokenizer, std::optional<std::string> chat_template, const Defaults& defaults);

  struct Job {
    std::unique_ptr<Generation> generation;
    uint64_t bytes = 0;  ///< Roughly the memory that it holds outside the engine's plan.
  };

  Job start(Request request, ModelHost& host) const;

  /// The prompt that `start` would submit.
  std::vector<text::Token> encode(Request request) const;
  std::string render(Chat chat) const;

  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  const std::optional<std::string>& chat_template() const { return source_; }
  const Defaults& defaults() const { return defaults_; }

 private:
  /// These two also note in `rules` what the prompt asks of the reply.
  std::vector<text::Token> encode(Request& request, text::ReplyRules& rules, size_t limit) const;
  text::MarkedText render(Chat chat, text::ReplyRules& rules) const;
  engine::Task task_for(const Request& request) const;

  text::Tokenizer tokenizer_;
  std::optional<std::string> source_;
  Defaults defaults_;
  std::optional<ChatRenderer> renderer_;
  std::vector<text::Token> markup_;
  std::shared_ptr<const text::TokenIndex> index_;
};

}  // namespace moraine::server
