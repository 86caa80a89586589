#include "server/utilities.h"

#include "server/dialects/json_text.h"
#include "text/utf8.h"

namespace moraine::server {
namespace {

using Json = JsonText;

Json sampling_json(const engine::Sampling& sampling) {
  return Json::object({{"temperature", sampling.temperature},
                       {"top_k", sampling.top_k},
                       {"top_p", sampling.top_p},
                       {"min_p", sampling.min_p},
                       {"repeat_last_n", sampling.penalty_window},
                       {"repeat_penalty", sampling.repeat_penalty},
                       {"presence_penalty", sampling.presence_penalty},
                       {"frequency_penalty", sampling.frequency_penalty},
                       {"n_predict", -1}});
}

/// A string, or its bytes if they are only a part of a character.
Json piece_json(std::string_view piece) {
  if (text::valid_prefix(piece) == piece.size()) return piece;
  Json bytes = Json::array();
  for (const char byte : piece) bytes.push(static_cast<uint8_t>(byte));
  return bytes;
}

}  // namespace

std::string props_body(const Settings& settings, const ServedModel& model, const ModelHost::Status& status) {
  const chat::Frontend& frontend = model.frontend;
  const text::Tokenizer& tokenizer = frontend.tokenizer();
  const auto spelling = [&](std::optional<text::Token> token) { return token ? tokenizer.piece(*token) : ""; };
  const text::InfillTokens& markers = tokenizer.infill();
  const Json infill = markers.is_usable()
                          ? Json::array({spelling(markers.prefix), spelling(markers.suffix), spelling(markers.middle)})
                          : Json::array();
  const Json generation = Json::object(
      {{"n_ctx", status.context}, {"params", sampling_json(chat::resolve_sampling({}, frontend.defaults().sampling))}});
  return Json::object({{"default_generation_settings", generation},
                       {"total_slots", model.slots},
                       {"model_alias", model.name},
                       {"chat_template", frontend.chat_template().value_or("")},
                       {"bos_token", spelling(tokenizer.bos())},
                       {"eos_token", spelling(tokenizer.eos())},
                       {"infill_tokens", infill},
                       {"embedding_length", frontend.embedding_width()},
                       {"modalities", Json::object({{"vision", frontend.images() != nullptr}, {"audio", false}})},
                       {"is_sleeping", !status.is_loaded},
                       {"build_info", "moraine " + settings.version}})
      .text();
}

std::string slots_body(int slots, const ModelHost::Status& status) {
  const std::vector<engine::SlotStatus>& running = status.scheduler.slots;
  Json all = Json::array();
  for (int id = 0; id < slots; ++id) {
    const bool is_running = id < std::ssize(running);
    Json slot = Json::object({{"id", id}, {"n_ctx", status.context}, {"is_processing", is_running}});
    if (is_running) {
      const engine::SlotStatus& job = running[id];
      slot.add("id_task", job.job)
          .add("n_prompt_tokens", job.prompt.total)
          .add("n_prompt_tokens_cache", job.prompt.reused)
          .add("n_prompt_tokens_processed", job.prompt.done - job.prompt.reused)
          .add("next_token", Json::array({Json::object({{"n_decoded", job.generated}})}));
    }
    all.push(slot);
  }
  return all.text();
}

std::string prompt_body(const std::string& prompt) { return Json::object({{"prompt", prompt}}).text(); }

std::string tokenize_body(const text::Tokenizer& tokenizer, const Field& body) {
  const std::string content = body["content"].string();
  const text::Special special = body["parse_special"].boolean_or(true) ? text::Special::kAll : text::Special::kTags;
  const bool with_pieces = body["with_pieces"].boolean_or(false);
  const std::vector<text::Token> tokens = body["add_special"].boolean_or(false)
                                              ? tokenizer.encode_prompt(content, special)
                                              : tokenizer.encode(content, special);
  Json list = Json::array();
  for (const text::Token token : tokens) {
    list.push(with_pieces ? Json::object({{"id", token}, {"piece", piece_json(tokenizer.piece(token))}}) : Json(token));
  }
  return Json::object({{"tokens", list}}).text();
}

std::string detokenize_body(const text::Tokenizer& tokenizer, const Field& body) {
  const Field tokens = body["tokens"];
  if (!tokens) tokens.refuse("is required");
  std::string content;
  for (const Field& token : tokens.items()) {
    content += tokenizer.piece(static_cast<text::Token>(token.integer(0, tokenizer.size() - 1)));
  }
  return Json::object({{"content", content}}).text();
}

}  // namespace moraine::server
