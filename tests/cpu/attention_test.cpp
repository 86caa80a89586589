#include "cpu/fixture.h"

namespace moraine::compute {
namespace {

MORAINE_ON_EACH_ISA(AttentionOperation);

/// One sequence's projections and pages.
class Sequence {
 public:
  Sequence(Attention layout, int tokens, bool has_norms, uint32_t seed = 0)
      : attention_(layout),
        tokens_(tokens),
        size_(layout.head_size),
        width_(layout.heads * size_),
        query_width_(layout.gated ? 2 * width_ : width_),
        kv_width_(layout.kv_heads * size_),
        queries_(random_floats(tokens * query_width_, seed + 1, 2)),
        keys_(random_floats(tokens * kv_width_, seed + 2, 2)),
        values_(random_floats(tokens * kv_width_, seed + 3)),
        query_norm_(random_floats(has_norms ? size_ : 0, 4, 2)),
        key_norm_(random_floats(has_norms ? size_ : 0, 5, 2)),
        frequencies_(random_floats(layout.rotary_size / 2, 6)) {
    attention_.score_scale = 0.4F;
    attention_.epsilon = 0.01F;
    attention_.offset = 256;
    attention_.query_norm = query_norm_.data();
    attention_.key_norm = key_norm_.data();
    attention_.frequencies = frequencies_.data();
    pages_.assign(ceil_div(tokens, kPageTokens), std::vector<std::byte>(256 + attention_.page_bytes()));
    for (auto& page : pages_) table_.push_back(page.data());
  }

  Floats attend(Device& device, int chunk) {
    OwnedOperand out(tokens_, width_);
    for (int first = 0; first < tokens_; first += chunk) {
      const int count = std::min(chunk, tokens_ - first);
      std::vector<RowMeta> row_meta(count);
      for (int row = 0; row < count; ++row) row_meta[row] = meta(first + row, row == 0 ? count : 0);
      device.attend({row_meta.data(), count, chunk > kNarrowStepRows, first}, attention_,
                    {rows_of(queries_, query_width_).slice(first, count), rows_of(keys_, kv_width_).slice(first, count),
                     rows_of(values_, kv_width_).slice(first, count)},
                    out.slice(first, count));
    }
    return out.checked_values();
  }

  /// One step with the last token of this sequence and of another.
  Floats attend_last_with(Device& device, Sequence& other) {
    const auto last_of_both = [&](Floats Sequence::* member, int width) {
      Floats both((this->*member).end() - width, (this->*member).end());
      both.insert(both.end(), (other.*member).end() - width, (other.*member).end());
      return both;
    };
    Floats queries = last_of_both(&Sequence::queries_, query_width_);
    Floats keys = last_of_both(&Sequence::keys_, kv_width_);
    Floats values = last_of_both(&Sequence::values_, kv_width_);
    const RowMeta row_meta[] = {meta(tokens_ - 1, 1), other.meta(other.tokens_ - 1, 1)};
    OwnedOperand out(2, width_);
    device.attend({row_meta, 2}, attention_,
                  {rows_of(queries, query_width_), rows_of(keys, kv_width_), rows_of(values, kv_width_)}, out.view());
    return out.values;
  }

  Doubles exact() const {
    Doubles out(static_cast<size_t>(tokens_) * width_);
    for (int head = 0; head < attention_.heads; ++head) {
      const int kv_column = head / (attention_.heads / attention_.kv_heads) * size_;
      std::vector<Doubles> keys;
      for (int token = 0; token < tokens_; ++token) {
        keys.push_back(rotated(&keys_[token * kv_width_ + kv_column], key_norm_, token));
        const float* raw_query = &queries_[token * query_width_ + head * query_width_ / attention_.heads];
        const Doubles query = rotated(raw_query, query_norm_, token);
        const std::span output(&out[token * width_ + head * size_], size_);
        double total = 0;
        for (int past = 0; past <= token; ++past) {
          double score = 0;
          for (int i = 0; i < size_; ++i) score += query[i] * keys[past][i];
          const double weight = std::exp(attention_.score_scale * score);
          total += weight;
          for (int i = 0; i < size_; ++i) output[i] += weight * values_[past * kv_width_ + kv_column + i];
        }
        for (int i = 0; i < size_; ++i)
          output[i] *= (attention_.gated ? exact_sigmoid(raw_query[size_ + i]) : 1) / total;
      }
    }
    return out;
  }

  void spoil_key(int token) { keys_[token * kv_width_] = NAN; }

 private:
  RowMeta meta(int position, int run_rows) const { return {table_.data(), nullptr, position, run_rows, run_rows}; }

  Doubles rotated(const float* head, const Floats& norm, int position) const {
    Doubles values(head, head + size_);
    if (!norm.empty()) exact_norm(values, norm, attention_.epsilon);
    const int pairs = attention_.rotary_size / 2;
    for (int pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<float>(position) * frequencies_[pair];
      const int x = attention_.adjacent_pairs ? 2 * pair : pair;
      const int y = attention_.adjacent_pairs ? x + 1 : x + pairs;
      std::tie(values[x], values[y]) = std::pair(values[x] * std::cos(angle) - values[y] * std::sin(angle),
                                                 values[y] * std::cos(angle) + values[x] * std::sin(angle));
    }
    return values;
  }

  Attention attention_;
  int tokens_, size_, width_, query_width_, kv_width_;
  Floats queries_, keys_, values_, query_norm_, key_norm_, frequencies_;
  std::vector<std::vector<std::byte>> pages_;
  std::vector<std::byte*> table_;
};

constexpr Attention kSmall{.heads = 4, .kv_heads = 2, .head_size = 8, .rotary_size = 8};

TEST_P(AttentionOperation, MatchesTheReferenceAndDoubles) {
  const std::pair<Attention, int> cases[] = {
      {{.heads = 14, .kv_heads = 2, .head_size = 86, .gated = true, .rotary_size = 20}, 35},
      {{.heads = 2, .kv_heads = 2, .head_size = 64, .rotary_size = 64, .adjacent_pairs = true}, 70},
      {kSmall, 530}};
  for (auto [layout, tokens] : cases) {
    for (const KvType type : {KvType::F32, KvType::F16}) {
      layout.kv_type = type;
      Sequence sequence(layout, tokens, layout.gated);
      const Floats actual = agreed([&](Device& device) { return sequence.attend(device, 64); });
      EXPECT_LT(relative_error(actual, sequence.exact()), type == KvType::F32 ? 2e-6 : 2e-3) << tokens;
    }
  }
}

TEST_P(AttentionOperation, StaysCloseOnQuantisedPages) {
  Sequence sequence({.heads = 4, .kv_heads = 2, .head_size = 64, .rotary_size = 64, .kv_type = KvType::Q8}, 70, false);
  const Floats actual = agreed([&](Device& device) { return sequence.attend(device, 64); });
  EXPECT_LT(relative_error(actual, sequence.exact()), 2e-2);
}

TEST_P(AttentionOperation, DoesNotDependOnTheChunkSize) {
  const Floats whole = Sequence(kSmall, 300, true).attend(*cpu_, 300);
  for (const int chunk : {1, 5, 128})
    EXPECT_TRUE(have_same_bits(Sequence(kSmall, 300, true).attend(*cpu_, chunk), whole));
}

TEST_P(AttentionOperation, KeepsTheSequencesOfAStepApart) {
  Sequence short_one(kSmall, 3, false, 10);
  Sequence long_one(kSmall, 270, false, 20);
  Floats expected;
  for (Sequence* sequence : {&short_one, &long_one}) {
    const Floats alone = sequence->attend(*cpu_, 64);
    expected.insert(expected.end(), alone.end() - 32, alone.end());
  }
  EXPECT_TRUE(have_same_bits(short_one.attend_last_with(*cpu_, long_one), expected));
}

TEST_P(AttentionOperation, CarriesANanToLaterTokensOnly) {
  Sequence sequence({.heads = 1, .kv_heads = 1, .head_size = 8}, 300, false);
  sequence.spoil_key(37);
  const Floats out = sequence.attend(*cpu_, 300);
  for (int token = 0; token < 300; ++token) ASSERT_EQ(std::isnan(out[token * 8]), token >= 37) << token;
}

}  // namespace
}  // namespace moraine::compute
