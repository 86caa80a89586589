#pragma once

#include <span>
#include <vector>

#include "compute/device.h"
#include "engine/sharded_buffer.h"
#include "text/token.h"

namespace moraine::engine {

using text::Token;

/// What a sequence takes on each stage.
struct StateSizes {
  int context = 0;  ///< The longest that it can be.
  Sizes table;
  Sizes page;
  Sizes recurrent;

  /// With the whole context.
  Sizes most() const;
};

/// Memory for a copy of the recurrent state, which a prefill fills as it passes `position`. That lies on the page grid.
struct Snapshot {
  int position;
  ShardedBufferPtr state;
};

/// The tokens that a model has read, and what it remembers of them on its devices: KV pages and recurrent state.
class Sequence {
 public:
  /// `sizes` must outlive it.
  Sequence(const StateSizes& sizes, Allocator allocate);

  std::span<const Token> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }

  /// Forgets everything, even if a pass failed half-way.
  void clear();

  /// Says where its images lie, or will. Throws `compute::DeviceFull`.
  void place_images(std::span<const compute::ImageSpan> spans);
  /// Whether a position's row comes from an image.
  bool is_image(int position) const;

  // For the prefix cache.

  const ShardedBufferPtr& page(int index) const { return pages_[index]; }
  const ShardedBufferPtr& recurrent_state() const { return recurrent_; }
  /// Starts an empty sequence with `tokens`. It shares their whole `pages`. A `partial_page` after those, if there is
  /// one, and any recurrent `state` are copied from host memory.
  void resume(std::span<const Token> tokens, std::span<const ShardedBufferPtr> pages, const std::byte* partial_page,
              const std::byte* state);

  // For the evaluator.

  /// Provides pages for `count` more tokens. Throws `Error` if they exceed the context or the device is full.
  void reserve(int count);
  /// Appends one stage's row metadata for `count` tokens that follow `skipped` others after the end. `kept` of them
  /// enter the recurrent state.
  void describe_run(size_t stage, int skipped, int count, int kept, std::vector<compute::RowMeta>& row_meta) const;
  /// Goes back to position 0, and keeps the pages to be written anew. Nobody may share them.
  void rewind() { tokens_.clear(); }
  /// Notes tokens whose state has been written.
  void extend(std::span<const Token> tokens) { tokens_.insert(tokens_.end(), tokens.begin(), tokens.end()); }

 private:
  int images_up_to(int position) const;
  void append(std::span<const ShardedBufferPtr> pages);

  const StateSizes* sizes_;
  Allocator allocate_;
  std::vector<Token> tokens_;
  ShardedBufferPtr page_table_;
  ShardedBufferPtr recurrent_;
  std::vector<ShardedBufferPtr> pages_;
  std::vector<compute::ImageSpan> images_;
  ShardedBufferPtr device_images_;  ///< Those on each stage, or null without any.
};

}  // namespace moraine::engine
