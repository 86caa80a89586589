#pragma once

#include <array>
#include <memory>
#include <span>

#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

/// Constant factors, which are 1 in most models.
struct Scales {
  float embedding = 1;
  float branch = 1;
  float logits = 1;
  float logit_cap = 0;  ///< If not 0, the limit of a tanh soft cap on the scaled logits.
};

/// A row's token and those before it, latest first. Before the sequence's start they are -1.
using Recent = std::array<int, 4>;

/// The tokens of a pass that is about to run.
struct Announcement {
  std::span<const Recent> rows;
  std::span<const Recent> upcoming;  ///< Those of the pass after it, as far as they are known.
};

/// The file's `final_logit_softcapping`, for `Scales::logit_cap`.
inline float logit_cap_of(const Keys& keys, float usual = 0) {
  constexpr std::string_view kKey = "final_logit_softcapping";
  return keys.get(kKey, usual) != 0 ? keys.positive(kKey, usual) : 0;
}

/// Scales a row in host memory to a root mean square of 1.
void normalise_embedding(std::span<float> row, float epsilon);

class DraftHead;

/// What lies between a model's embedding and its head.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// Makes the first layer's input of a row in host memory that begins with the token's embedding.
  virtual void begin(std::span<float> /*row*/) const {}
  /// Whether rows of an image are announced as -1, like the time before the sequence, and not as their tokens.
  virtual bool hides_image_tokens() const { return false; }
  /// Lets a layer start to read from the disk what the next pass will need.
  virtual void announce(const Announcement& /*tokens*/, int /*index*/) const {}
  /// The width of `Pass::carried`.
  virtual int carried_width() const { return 0; }
  virtual void layer(const Pass& pass, int index) const = 0;
  /// The final norm: returns the input of the output matrix.
  virtual compute::Operand conclude(const Pass& pass) const = 0;
  /// Moves the layer's recurrent state past the rows of the last step that `RowMeta::run_kept` keeps.
  virtual void commit(compute::Device& /*device*/, const compute::Batch& /*batch*/, int /*index*/) const {}
  virtual Scales scales() const { return {}; }
  /// `embedding` is the model's, in host memory. Throws `Error` unless `file` has a head that fits. It is called only
  /// with `KnownArchitecture::has_draft_head`.
  virtual std::unique_ptr<DraftHead> load_draft_head(Loader& loader, const gguf::Reader& file,
                                                     const compute::Matrix& embedding) const;
};

}  // namespace moraine::models
