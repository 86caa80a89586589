#pragma once

#include <span>
#include <vector>

#include "compute/tensors.h"
#include "engine/image_encoder.h"
#include "engine/job.h"

namespace moraine::engine {

/// Where a job's images lie in its prompt, and the rows of those that it is about to prefill.
class JobImages {
 public:
  /// `tokens` is null for a model without a tower. Throws `Error` unless the prompt has each image's expansion in its
  /// place. `task` must outlive it.
  JobImages(const Task& task, const ImageTokens* tokens);

  std::span<const compute::ImageSpan> spans() const { return spans_; }

  /// Gets the rows that the tokens from `first` to `end` need, and drops the earlier ones. It stops and returns false
  /// once it has encoded an image, so that other jobs get their turn.
  bool prepare(int first, int end, ImageEncoder& encoder, const std::function<bool()>& make_room);
  /// After `prepare`: for each of those tokens its row, or null for text. Empty if the job has no images.
  std::vector<const float*> rows(int first, int end) const;
  void drop_rows();

 private:
  struct Placed {
    const image::Image* image;
    int first, end;  ///< From its first row to past its last.
    int row_count;
    ImageRows rows{};
  };

  void add_spans(int first, const models::Expansion& expansion, int row_token);

  std::vector<Placed> images_;
  std::vector<compute::ImageSpan> spans_;
};

/// How many of their first tokens two prompts share, with the same images.
int common_prefix(const Task& one, const Task& other);

}  // namespace moraine::engine
