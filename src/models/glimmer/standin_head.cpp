// The head's own embedding of a token holds the signatures of the tokens that follow it: the first values of their rows
// in the output matrix. Each signature has a KV head, which carries it from the block's first row to the row at its
// distance. Norms of zero silence the context and the feed-forward networks, which still take their time.

#include "models/glimmer/standin_head.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/portable.h"
#include "quant/convert.h"

namespace moraine::standin::glimmer {
namespace {

constexpr uint32_t kLayers = 5;
constexpr uint64_t kMostDrafts = 15;
constexpr uint64_t kHeadsPerKv = 4;
constexpr uint32_t kMask = 201818;
/// As large as the published Q4_K, and exact for one value in a block.
constexpr quant::Type kType = quant::Type::Q4_0;

// How a query finds the key at one distance: `kTunedPairs` RoPE pairs each score 1 there, and together under 3.2 at any
// other distance. The slowest pair subtracts `kBar`, so only that key scores above 0. All other keys score 0 and have
// values of 0.
constexpr uint64_t kTunedPairs = 4;
constexpr float kBar = 3.6F;
constexpr float kGain = 10;

/// A row is cut into fields of a head's size: the signature that has arrived, two flags, and one for each draft.
class DFlashWriter {
 public:
  explicit DFlashWriter(HeadFile& head)
      : head_(head),
        size_(head.size("attention.key_length")),
        heads_(head.size("attention.head_count")),
        kv_heads_(heads_ / kHeadsPerKv),
        drafts_(std::min(kMostDrafts, head.width / size_ - 3)),
        mask_(std::min<uint32_t>(kMask, head.vocabulary - 1)),
        base_(head.metadata.get<double>(head.key("rope.freq_base"))) {}

  std::filesystem::path write() {
    std::vector<int32_t> taps;
    for (const uint32_t of_52 : {2, 14, 26, 38, 50}) taps.push_back(of_52 * head_.size("block_count") / 52);
    head_.rename("dflash");
    head_.set("block_count", kLayers);
    head_.set("block_size", static_cast<uint32_t>(drafts_ + 1));
    head_.set("target_layers", taps);
    head_.set("attention.head_count_kv", static_cast<uint32_t>(kv_heads_));
    head_.set("attention.sliding_window_pattern", std::vector<bool>(kLayers, true));
    head_.metadata.set("tokenizer.ggml.mask_token_id", mask_);

    add_embedding();
    head_.add_noise("fc.weight", kType, {taps.size() * head_.width, head_.width});
    head_.add_constants("enc.output_norm.weight", head_.width, 0);
    head_.add_constants("output_norm.weight", head_.width, 1);
    for (uint32_t layer = 0; layer < kLayers; ++layer) add_layer(layer);
    return head_.write("dflash");
  }

 private:
  uint64_t token_flag() const { return size_; }
  uint64_t mask_flag() const { return 2 * size_; }
  uint64_t field_of(uint64_t draft) const { return (3 + draft) * size_; }
  uint64_t slowest_pair() const { return size_ / 2 - 1; }

  void add_embedding() {
    const gguf::Tensor& output = head_.model.tensor("output.weight");
    std::vector<float> values(round_up<size_t>(size_, quant::info(output.type).block_values));
    std::vector<std::byte> bytes(quant::size_of(output.type, values.size()));
    for (uint64_t token = 0; token < head_.vocabulary; ++token) {
      head_.model.read(output, token * output.row_bytes(), bytes);
      quant::decode(output.type, bytes.data(), values);
      signatures_.insert(signatures_.end(), values.begin(), values.begin() + size_);
    }
    head_.add_rows("token_embd.weight", kType, {head_.width, head_.vocabulary},
                   [this](uint64_t token, std::span<float> row) {
                     row[token == mask_ ? mask_flag() : token_flag()] = 1;
                     for (uint64_t draft = 0; token != mask_ && draft < drafts_; ++draft) {
                       const uint64_t next = (head_.perceived(token + draft) + 1) % head_.vocabulary;
                       std::copy_n(&signatures_[next * size_], size_, &row[field_of(draft)]);
                     }
                   });
  }

  /// A value of the query that finds the key so many positions back.
  float query_value(uint64_t index, uint64_t distance) const {
    const uint64_t pair = index % (size_ / 2);
    if (pair >= kTunedPairs) return index == slowest_pair() ? -kBar : 0;
    const double angle = -std::pow(base_, -2.0 * pair / size_) * distance;
    return static_cast<float>(index == pair ? std::cos(angle) : std::sin(angle));
  }

  void add_layer(uint32_t layer) {
    const auto name = [&](std::string_view part) { return fmt::format("blk.{}.{}.weight", layer, part); };
    const uint64_t width = head_.width;
    const uint64_t first = layer * kv_heads_;
    const uint64_t end = std::min(first + kv_heads_, drafts_);
    head_.add_constants(name("attn_norm"), width, 1);
    head_.add_constants(name("attn_q_norm"), size_, kGain);
    head_.add_constants(name("attn_k_norm"), size_, kGain);
    head_.add_rows(name("attn_q"), kType, {width, heads_ * size_}, [=, this](uint64_t row, std::span<float> values) {
      values[mask_flag()] = query_value(row % size_, first + row / size_ / kHeadsPerKv + 1);
    });
    head_.add_rows(name("attn_k"), kType, {width, kv_heads_ * size_}, [this](uint64_t row, std::span<float> values) {
      values[token_flag()] = row % size_ < kTunedPairs || row % size_ == slowest_pair() ? 1 : 0;
    });
    head_.add_rows(name("attn_v"), kType, {width, kv_heads_ * size_}, [=, this](uint64_t row, std::span<float> values) {
      if (first + row / size_ < end) values[field_of(first) + row] = 1;
    });
    head_.add_rows(name("attn_output"), kType, {heads_ * size_, width}, [this](uint64_t row, std::span<float> values) {
      for (uint64_t head = 0; row < size_ && head < heads_; head += kHeadsPerKv) values[head * size_ + row] = kGain;
    });
    head_.add_constants(name("ffn_norm"), width, 0);
    for (const char* part : {"ffn_gate", "ffn_up", "ffn_down"})
      head_.copy(name(part), head_.model.tensor(fmt::format("blk.{}.{}.weight", layer % model_layers(), part)));
  }

  uint32_t model_layers() const { return head_.size("block_count"); }

  HeadFile& head_;
  uint64_t size_;
  uint64_t heads_;
  uint64_t kv_heads_;
  uint64_t drafts_;
  uint32_t mask_;
  double base_;
  std::vector<float> signatures_;  ///< By token.
};

}  // namespace

std::filesystem::path write_dflash(HeadFile head) { return DFlashWriter(head).write(); }

}  // namespace moraine::standin::glimmer
