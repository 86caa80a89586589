// clang-format off
#include <cstdio>  // jpeglib.h uses FILE.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>

#include "image/codec.h"

namespace moraine::image {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kEndOfImage = "\xFF\xD9";
constexpr int kMaxScans = 100;  ///< Encoders write about 10. Each costs a pass over the picture, and only a few bytes.

[[noreturn]] void on_jpeg_error(j_common_ptr jpeg) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) fail_as_cut("JPEG");
  std::array<char, JMSG_LENGTH_MAX> cause{};
  jpeg->err->format_message(jpeg, cause.data());
  fail_as_damaged("JPEG", cause.data());
}

/// libjpeg only warns of lost pixels, and makes them up.
void on_jpeg_message(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                           code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) on_jpeg_error(jpeg);
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxScans)
    fail_as_damaged("JPEG", "too many scans");
}

class JpegReader {
 public:
  JpegReader() {
    jpeg.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_jpeg_error;
    errors_.emit_message = on_jpeg_message;
    jpeg_create_decompress(&jpeg);
    jpeg.progress = &progress_;
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg); }

  void read_header(std::string_view file) {
    jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&jpeg, TRUE);
  }

  jpeg_decompress_struct jpeg{};

 private:
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
};

Header read_jpeg_header(std::string_view file) {
  JpegReader reader;
  jpeg_save_markers(&reader.jpeg, kExifMarker, 0xFFFF);
  reader.read_header(file);
  // A progressive file would show that only after taking memory for all its coefficients.
  const std::string_view scans = file.substr(file.size() - reader.jpeg.src->bytes_in_buffer);
  if (scans.rfind(kEndOfImage) == std::string_view::npos) fail_as_cut("JPEG");
  Header header{reader.jpeg.image_width, reader.jpeg.image_height};
  for (jpeg_saved_marker_ptr marker = reader.jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (!data.starts_with("Exif")) continue;
    header.orientation = exif_orientation(data);
    break;
  }
  return header;
}

/// In place. Adobe's files, which all others follow, hold the inks inverted.
void cmyk_to_rgb(std::vector<uint8_t>& pixels) {
  const size_t count = pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const unsigned white = pixels[4 * i + 3];
    for (size_t ink = 0; ink < 3; ++ink) pixels[3 * i + ink] = (pixels[4 * i + ink] * white + 127) / 255;
  }
  pixels.resize(3 * count);
}

void decode_jpeg(std::string_view file, std::vector<uint8_t>* rgb) {
  JpegReader reader;
  reader.read_header(file);
  jpeg_decompress_struct& jpeg = reader.jpeg;
  const bool is_cmyk = jpeg.out_color_space == JCS_CMYK;
  if (!is_cmyk) jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);

  const size_t stride = size_t{jpeg.output_width} * jpeg.output_components;
  std::vector<uint8_t> dropped(stride);
  if (rgb != nullptr) rgb->resize(stride * jpeg.output_height);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = rgb != nullptr ? &(*rgb)[stride * jpeg.output_scanline] : dropped.data();
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (rgb != nullptr && is_cmyk) cmyk_to_rgb(*rgb);
}

}  // namespace

constexpr Codec kJpeg{[](std::string_view file) { return file.starts_with("\xFF\xD8\xFF"); }, read_jpeg_header,
                      decode_jpeg};

}  // namespace moraine::image
