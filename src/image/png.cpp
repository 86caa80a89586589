#include <png.h>

#include <algorithm>
#include <new>

#include "image/codec.h"

namespace moraine::image {
namespace {

constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1A\n";

class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {
    const auto on_error = [](png_structp, const char* cause) { fail_as_damaged("PNG", cause); };
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, [](png_structp, const char*) {});
    if (png == nullptr) throw std::bad_alloc();
    info = png_create_info_struct(png);
    png_set_read_fn(png, &rest_, [](png_structp reader, png_bytep into, size_t count) {
      auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(reader));
      if (rest.size() < count) fail_as_cut("PNG");
      std::copy_n(rest.begin(), count, into);
      rest.remove_prefix(count);
    });
    // Text and colour profiles are not needed, and may inflate to any size.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  }
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png;
  png_infop info;

 private:
  std::string_view rest_;
};

/// libpng would find an EXIF chunk that follows the pixels only by decoding them.
int png_orientation(std::string_view file) {
  constexpr size_t kFraming = 12;  // A chunk's length, type and CRC.
  int orientation = 1;
  for (file.remove_prefix(kPngSignature.size()); file.size() >= kFraming;) {
    const size_t length = number_in(file.substr(0, 4), true);
    const std::string_view type = file.substr(4, 4);
    if (type == "IEND") return orientation;
    if (length > file.size() - kFraming) break;
    if (type == "eXIf") orientation = exif_orientation(file.substr(8, length));
    file.remove_prefix(length + kFraming);
  }
  fail_as_cut("PNG");
}

Header read_png_header(std::string_view file) {
  const PngReader reader(file);
  png_read_info(reader.png, reader.info);
  return {png_get_image_width(reader.png, reader.info), png_get_image_height(reader.png, reader.info),
          png_orientation(file)};
}

void decode_png(std::string_view file, std::vector<uint8_t>* rgb) {
  const PngReader reader(file);
  png_structp png = reader.png;
  png_read_info(png, reader.info);
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);

  const size_t height = png_get_image_height(png, reader.info), stride = png_get_rowbytes(png, reader.info);
  if (rgb != nullptr) rgb->resize(height * stride);
  for (int pass = 0; pass < passes; ++pass) {
    for (size_t y = 0; y < height; ++y) png_read_row(png, rgb != nullptr ? &(*rgb)[y * stride] : nullptr, nullptr);
  }
  png_read_end(png, nullptr);
  if (rgb != nullptr && png_get_channels(png, reader.info) == 4) flatten(*rgb);
}

}  // namespace

constexpr Codec kPng{[](std::string_view file) { return file.starts_with(kPngSignature); }, read_png_header,
                     decode_png};

}  // namespace moraine::image
