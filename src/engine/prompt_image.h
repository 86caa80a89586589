#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "text/token.h"

namespace moraine::gguf {
class Reader;
}
namespace moraine::image {
class Image;
}
namespace moraine::models {
class Tower;
}

namespace moraine::engine {

struct PromptImage {
  std::shared_ptr<const image::Image> image;
  int first;  ///< The index in the prompt of the first token of its expansion.
};

/// How a model's prompts hold images, known from the headers of its file and of its mmproj. Threads may share it.
class ImageTokens {
 public:
  /// Throws `Error` unless `mmproj` has a vision tower that fits the model. Neither file is needed afterwards.
  ImageTokens(const gguf::Reader& model, const gguf::Reader& mmproj);

  /// The spelling of the control token that the chat template writes for an image.
  std::string_view placeholder() const;
  /// What replaces that one token. Throws `Error` for an image that the model cannot take.
  std::vector<text::Token> expand(int width, int height) const;

  /// It has no weights.
  const models::Tower& tower() const { return *tower_; }

 private:
  std::shared_ptr<const models::Tower> tower_;
};

/// The open file with a model's vision tower. Both members are null for a model without one.
struct Mmproj {
  /// Throws as `ImageTokens` does.
  static Mmproj open(const gguf::Reader& model, const std::filesystem::path& path);

  std::shared_ptr<const gguf::Reader> file{};
  std::shared_ptr<const ImageTokens> tokens{};
};

}  // namespace moraine::engine
