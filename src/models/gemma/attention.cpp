#include "models/gemma/attention.h"

namespace moraine::models::gemma {

Attention::Attention(Loader& loader, int layer, int window, const Attention* lender)
    : heads_(loader, layer,
             {.head_norms = true,
              .normalises_values = true,
              .score_scale = 1,
              .window = window,
              .rope = {.takes_divisors = window == 0},
              .kv_source = lender != nullptr ? &lender->heads_.settings() : nullptr}),
      keys_are_values_(lender != nullptr && lender->keys_are_values_),
      carried_from_(lender != nullptr ? lender->carried_from_ : std::nullopt) {
  const auto name = [&](std::string_view part) { return in_layer(layer, fmt::format("attn_{}.weight", part)); };
  const int width = loader.width(), query_width = heads_.query_width(), kv_width = heads_.kv_width();
  output_ = loader.matrix(name("output"), query_width, width);
  if (loader.has(name("qkv")) || (lender == nullptr && loader.has(name("v")))) {
    loader.matrices(name("qkv"), width,
                    {{name("q"), query_width, query_}, {name("k"), kv_width, key_}, {name("v"), kv_width, value_}});
  } else {
    query_ = loader.matrix(name("q"), width, query_width);
    if (lender == nullptr) key_ = loader.matrix(name("k"), width, kv_width);
    if (lender == nullptr) keys_are_values_ = true;
  }
  if (lender == nullptr) return;
  key_ = value_ = {};
  for (const char* part : {"k", "v", "k_norm"}) loader.ignore(name(part));
}

void Attention::add(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const int kv_width = heads_.kv_width();
  const auto kv_rows = [&](int which) {
    return carried_from_ ? pass.carried_part(*carried_from_ + which * kv_width, kv_width) : pass.rows(kv_width);
  };
  const compute::Rows queries = pass.rows(query_.out);
  const compute::Rows keys = kv_rows(0);
  const compute::Rows values = keys_are_values_ ? keys : kv_rows(1);
  const compute::Projection projections[] = {{query_, {queries}}, {key_, {keys}}, {value_, {values}}};
  pass.device.project(in, std::span(projections, key_.out == 0 ? 1 : value_.out == 0 ? 2 : 3));
  const compute::Operand attended = pass.operand(output_.in);
  heads_.attend(pass, {queries, keys, values}, attended);
  pass.project(attended, {{output_, pass.result}});
}

}  // namespace moraine::models::gemma
