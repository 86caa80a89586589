#include "engine/job_images.h"

#include <algorithm>

#include "base/error.h"

namespace moraine::engine {

JobImages::JobImages(const Task& task, const ImageTokens* tokens) {
  if (task.images.empty()) return;
  if (tokens == nullptr || task.embedding) fail("This model takes no images, as it has no vision tower (--mmproj).");
  const models::Tower& tower = tokens->tower();
  for (int64_t free = 0; const auto& [image, first] : task.images) {
    const models::Expansion expansion = tower.expand(image->width(), image->height());
    const int64_t end = first + std::ssize(expansion.tokens);
    if (first < free || end > std::ssize(task.prompt) ||
        !std::equal(expansion.tokens.begin(), expansion.tokens.end(), task.prompt.begin() + first)) {
      fail("The prompt lacks the tokens of an image at position {}.", first);
    }
    free = end;
    const size_t own = spans_.size();
    add_spans(first, expansion, tower.row_token());
    images_.push_back({image.get(), spans_[own].first, spans_.back().first + spans_.back().count,
                       static_cast<int>(std::ranges::count(expansion.tokens, tower.row_token()))});
  }
}

void JobImages::add_spans(int first, const models::Expansion& expansion, int row_token) {
  const std::vector<int>& tokens = expansion.tokens;
  for (auto run = std::ranges::find(tokens, row_token); run != tokens.end();) {
    const auto end = std::find_if(run, tokens.end(), [&](int token) { return token != row_token; });
    const int position = first + static_cast<int>(run - tokens.begin());
    const compute::RowMeta so_far = {.image_count = static_cast<int>(spans_.size()), .images = spans_.data()};
    spans_.push_back(
        {position, static_cast<int>(end - run), expansion.rope_columns, so_far.rope_position(position, 0)});
    run = std::find(end, tokens.end(), row_token);
  }
}

bool JobImages::prepare(int first, int end, ImageEncoder& encoder, const std::function<bool()>& make_room) {
  for (Placed& placed : images_) {
    if (placed.end <= first) placed.rows.reset();
    if (placed.end <= first || placed.first >= end || placed.rows) continue;
    placed.rows = encoder.find(*placed.image);
    if (placed.rows) continue;
    placed.rows = encoder.encode(*placed.image, make_room);
    return false;
  }
  return true;
}

std::vector<const float*> JobImages::rows(int first, int end) const {
  std::vector<const float*> rows(images_.empty() ? 0 : end - first);
  for (const Placed& placed : images_) {
    if (!placed.rows) continue;
    const size_t width = placed.rows->size() / placed.row_count;
    const float* row = placed.rows->data();
    for (const compute::ImageSpan& span : spans_) {
      if (span.first < placed.first || span.first >= placed.end) continue;
      for (int position = span.first; position < span.first + span.count; ++position, row += width) {
        if (position >= first && position < end) rows[position - first] = row;
      }
    }
  }
  return rows;
}

void JobImages::drop_rows() {
  for (Placed& placed : images_) placed.rows.reset();
}

int common_prefix(const Task& one, const Task& other) {
  auto common = static_cast<int>(std::ranges::mismatch(one.prompt, other.prompt).in1 - one.prompt.begin());
  const auto [own, others] = std::ranges::mismatch(one.images, other.images, [](const auto& a, const auto& b) {
    return a.first == b.first && a.image->digest() == b.image->digest();
  });
  if (own != one.images.end()) common = std::min(common, own->first);
  if (others != other.images.end()) common = std::min(common, others->first);
  return common;
}

}  // namespace moraine::engine
