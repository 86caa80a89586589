#include "standin/chain.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/portable.h"
#include "platform/parallel.h"
#include "standin/rounding.h"

namespace moraine::standin {
namespace {

constexpr int64_t kTopicTokens = 240;
constexpr int64_t kDriftMemory = 48;  // After so many tokens less than 1e-4 of a drift is left.

enum Part : uint64_t { kOwnPart, kSharedPart, kTopicPart, kDriftPart };

void add_noise(std::span<float> row, float weight, Random random) {
  for (float& value : row) value += weight * random.normal();
}

/// Writes the rows of one topic's tokens.
class Topic {
 public:
  Topic(gguf::Writer& writer, const Chain& chain, Random random, int64_t first, int64_t end)
      : writer_(writer), chain_(chain), random_(random), first_(first), end_(end) {}

  void write_embedding() const {
    const gguf::Tensor& tensor = chain_.embedding;
    const bool skewed = chain_.locality != nullptr;
    const auto [shared, topic, drift_weight, kept] = skewed ? *chain_.locality : Locality{0, 0, 0, 0};
    const float scale =
        chain_.embedding_deviation / std::sqrt(1 + shared * shared + topic * topic + drift_weight * drift_weight);
    std::vector<float> base(tensor.dim(0)), drift(tensor.dim(0)), row;
    if (skewed) {
      add_noise(base, scale * shared, part(kSharedPart, 0));
      add_noise(base, scale * topic, part(kTopicPart, first_));
      for (int64_t token = first_ - kDriftMemory; token < first_; ++token) advance(drift, kept, token);
    }
    std::vector<std::byte> bytes((end_ - first_) * tensor.row_bytes());
    for (int64_t token = first_; token < end_; ++token) {
      row = base;
      if (skewed) advance(drift, kept, token);
      for (size_t i = 0; i < row.size(); ++i) row[i] += scale * drift_weight * drift[i];
      add_noise(row, scale, part(kOwnPart, token));
      round_to(tensor.type, row, chain_.embedding_deviation, &bytes[(token - first_) * tensor.row_bytes()]);
    }
    writer_.write(tensor, first_ * tensor.row_bytes(), bytes);
  }

  void write_output() const {
    const gguf::Tensor& tensor = chain_.output;
    std::vector<float> row;
    std::vector<std::byte> bytes((end_ - first_) * tensor.row_bytes());
    for (int64_t token = first_; token < end_; ++token) {
      const int64_t previous = (token + tensor.rows() - 1) % tensor.rows();
      row.assign(tensor.dim(0), 0);
      add_noise(row, chain_.output_deviation, part(kOwnPart, previous));
      round_to(tensor.type, row, chain_.output_deviation, &bytes[(token - first_) * tensor.row_bytes()]);
    }
    writer_.write(tensor, first_ * tensor.row_bytes(), bytes);
  }

 private:
  Random part(Part kind, int64_t token) const { return random_.branch(kind).branch(token); }

  void advance(std::span<float> drift, float kept, int64_t token) const {
    for (float& value : drift) value *= kept;
    add_noise(drift, std::sqrt(1 - kept * kept), part(kDriftPart, token));
  }

  gguf::Writer& writer_;
  const Chain& chain_;
  Random random_;
  int64_t first_;
  int64_t end_;
};

}  // namespace

void write_chain(gguf::Writer& writer, const Chain& chain, Random random) {
  const auto tokens = static_cast<int64_t>(chain.embedding.rows());
  platform::run_jobs(ceil_div(tokens, kTopicTokens), [&](size_t index) {
    const int64_t first = index * kTopicTokens;
    const Topic topic(writer, chain, random, first, std::min(first + kTopicTokens, tokens));
    topic.write_embedding();
    topic.write_output();
  });
}

}  // namespace moraine::standin
