#include "engine/prompt_image.h"

#include "base/error.h"
#include "base/printable.h"
#include "gguf/reader.h"
#include "models/tower.h"

namespace moraine::engine {

ImageTokens::ImageTokens(const gguf::Reader& model, const gguf::Reader& mmproj) {
  try {
    tower_ = models::Tower::describe(model, mmproj);
  } catch (const Error& error) {
    fail("{} cannot encode images for this model. {}", printable(mmproj.path().filename().string()), error.what());
  }
}

std::string_view ImageTokens::placeholder() const { return tower_->placeholder(); }

std::vector<text::Token> ImageTokens::expand(int width, int height) const {
  return tower_->expand(width, height).tokens;
}

Mmproj Mmproj::open(const gguf::Reader& model, const std::filesystem::path& path) {
  const auto file = std::make_shared<const gguf::Reader>(path);
  return {file, std::make_shared<const ImageTokens>(model, *file)};
}

}  // namespace moraine::engine
