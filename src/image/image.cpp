#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "image/codec.h"
#include "image/picture.h"

namespace moraine::image {
namespace {

const Codec& codec_of(std::string_view file) {
  if (file.empty()) fail("The file is empty.");
  for (const Codec* codec : {&kPng, &kJpeg, &kWebp, &kGif}) {
    if (codec->matches(file)) return *codec;
  }
  fail("The file is not a PNG, JPEG, WebP or GIF image.");
}

bool swaps_axes(int orientation) { return orientation >= 5; }

/// `stored` has the upright picture's sides, and its pixels in the file's order.
Picture upright(const Picture& stored, int orientation) {
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
  const bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
  const size_t width = stored.width, height = stored.height;
  const size_t x_stride = swaps_axes(orientation) ? height : 1, y_stride = swaps_axes(orientation) ? 1 : width;
  Picture result{stored.width, stored.height, std::vector<uint8_t>(stored.rgb.size())};
  uint8_t* out = result.rgb.data();
  for (size_t y = 0; y < height; ++y) {
    const size_t line = (mirrors_y ? height - 1 - y : y) * y_stride;
    for (size_t x = 0; x < width; ++x)
      out = std::copy_n(&stored.rgb[3 * (line + (mirrors_x ? width - 1 - x : x) * x_stride)], 3, out);
  }
  return result;
}

}  // namespace

void flatten(std::vector<uint8_t>& pixels) {
  const size_t count = pixels.size() / 4;
  uint8_t* const bytes = pixels.data();
  for (size_t i = 0; i < count; ++i) {
    const unsigned alpha = bytes[4 * i + 3];
    for (size_t channel = 0; channel < 3; ++channel)
      bytes[3 * i + channel] = (bytes[4 * i + channel] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
  pixels.resize(3 * count);
}

std::shared_ptr<const Image> Image::open(std::string bytes) {
  return std::shared_ptr<const Image>(new Image(std::move(bytes)));
}

Image::Image(std::string bytes) : bytes_(std::move(bytes)), codec_(codec_of(bytes_)) {
  auto [width, height, orientation] = codec_.read_header(bytes_);
  if (swaps_axes(orientation)) std::swap(width, height);
  if (width == 0 || height == 0) fail("The file has no pixels.");
  if (width > kMaxPixels / height)
    fail("The image has {} x {} pixels, and the limit is {} in all. Scale it down.", width, height, kMaxPixels);
  width_ = static_cast<int>(width);
  height_ = static_cast<int>(height);
  orientation_ = orientation;
  const XXH128_hash_t hash = XXH3_128bits(bytes_.data(), bytes_.size());
  digest_ = {hash.low64, hash.high64};
}

void Image::verify() const { codec_.decode(bytes_, nullptr); }

Picture Image::decode() const {
  Picture picture{width_, height_};
  codec_.decode(bytes_, &picture.rgb);
  if (orientation_ != 1) picture = upright(picture, orientation_);
  return picture;
}

}  // namespace moraine::image
