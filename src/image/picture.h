#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

// Image files and their pixels.
namespace moraine::image {

/// The most pixels that a file may have: those of 8,192 x 8,192.
inline constexpr int64_t kMaxPixels = int64_t{1} << 26;

struct Picture {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;  ///< Rows from the top, without padding, of 3 bytes a pixel.
};

enum class Filter { kBilinear, kBicubic, kLanczos };

/// Stretches a picture with antialiasing, to the bits of Pillow's `Image.resize`. All sides must be positive.
Picture resize(const Picture& picture, int width, int height, Filter filter);

struct Codec;

/// A PNG, JPEG, WebP or GIF file whose header has been checked. Threads may use one at once. No error's message quotes
/// the file.
class Image {
 public:
  /// Throws `Error` for another format, a damaged header, or more than `kMaxPixels`.
  static std::shared_ptr<const Image> open(std::string bytes);

  /// The sides are those after EXIF orientation.
  int width() const { return width_; }
  int height() const { return height_; }
  size_t file_bytes() const { return bytes_.size(); }
  /// A hash of the file.
  std::array<uint64_t, 2> digest() const { return digest_; }

  /// Throws `Error` if `decode` would, for a file that is cut short or damaged, but keeps no pixels.
  void verify() const;
  /// The first frame, upright. Transparent parts lie on white, and samples of 16 bits keep their upper 8.
  Picture decode() const;

 private:
  explicit Image(std::string bytes);

  std::string bytes_;
  const Codec& codec_;
  int width_ = 0;
  int height_ = 0;
  int orientation_ = 1;
  std::array<uint64_t, 2> digest_{};
};

}  // namespace moraine::image
