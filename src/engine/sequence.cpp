#include "engine/sequence.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/error.h"

namespace moraine::engine {

using compute::kPageTokens;

Sizes StateSizes::most() const {
  Sizes bytes;
  for (size_t stage = 0; stage < page.size(); ++stage)
    bytes.push_back(table[stage] + recurrent[stage] + ceil_div(context, kPageTokens) * page[stage]);
  return bytes;
}

Sequence::Sequence(const StateSizes& sizes, Allocator allocate)
    : sizes_(&sizes),
      allocate_(std::move(allocate)),
      page_table_(allocate_(sizes.table)),
      recurrent_(allocate_(sizes.recurrent)) {
  clear();
}

void Sequence::clear() {
  tokens_.clear();
  pages_.clear();
  images_.clear();
  device_images_.reset();
  recurrent_->zero();
}

void Sequence::place_images(std::span<const compute::ImageSpan> spans) {
  if (spans.empty()) return;
  device_images_ = allocate_(Sizes(sizes_->table.size(), spans.size_bytes()));
  for (const ShardedBuffer::Shard& shard : device_images_->shards)
    shard.device->upload(shard.memory.get(), spans.data(), shard.bytes);
  images_.assign(spans.begin(), spans.end());
}

bool Sequence::is_image(int position) const {
  return compute::RowMeta{.position = position, .image_count = images_up_to(position), .images = images_.data()}
      .is_image();
}

int Sequence::images_up_to(int position) const {
  return static_cast<int>(std::ranges::upper_bound(images_, position, {}, &compute::ImageSpan::first) -
                          images_.begin());
}

void Sequence::resume(std::span<const Token> tokens, std::span<const ShardedBufferPtr> pages,
                      const std::byte* partial_page, const std::byte* state) {
  append(pages);
  if (partial_page != nullptr) {
    reserve(static_cast<int>(tokens.size()));
    pages_.back()->upload(partial_page);
  }
  recurrent_->upload(state);
  extend(tokens);
}

void Sequence::reserve(int count) {
  if (count > sizes_->context - size()) {
    fail("{} tokens do not fit the context of {}. Shorten the text or raise --ctx.", int64_t{size()} + count,
         sizes_->context);
  }
  const size_t first = pages_.size();
  const size_t wanted = ceil_div(size() + count, kPageTokens);
  if (sum_of(sizes_->page) == 0 || wanted <= first) return;

  // Nothing is kept unless all pages can be had, so the table never lags behind `pages_`.
  std::vector<ShardedBufferPtr> added(wanted - first);
  for (ShardedBufferPtr& page : added) page = allocate_(sizes_->page);
  for (const ShardedBufferPtr& page : added) page->zero();
  append(added);
}

void Sequence::describe_run(size_t stage, int skipped, int count, int kept,
                            std::vector<compute::RowMeta>& row_meta) const {
  const auto* table = reinterpret_cast<std::byte* const*>(page_table_->on(stage));
  const auto* images =
      device_images_ ? reinterpret_cast<const compute::ImageSpan*>(device_images_->on(stage)) : nullptr;
  for (int row = 0; row < count; ++row) {
    const int position = size() + skipped + row;
    row_meta.push_back({table, recurrent_->on(stage), position, row == 0 ? count : 0, row == 0 ? kept : 0,
                        images_up_to(position), images});
  }
}

void Sequence::append(std::span<const ShardedBufferPtr> pages) {
  std::vector<std::byte*> entries(pages.size());
  for (size_t stage = 0; stage < page_table_->shards.size(); ++stage) {
    std::ranges::transform(pages, entries.begin(), [&](const ShardedBufferPtr& page) { return page->on(stage); });
    page_table_->shards[stage].device->upload(page_table_->on(stage) + sizeof(std::byte*) * pages_.size(),
                                              entries.data(), sizeof(std::byte*) * entries.size());
  }
  pages_.insert(pages_.end(), pages.begin(), pages.end());
}

}  // namespace moraine::engine
