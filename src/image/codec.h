#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace moraine::image {

struct Header {
  int64_t width = 0;  ///< As stored.
  int64_t height = 0;
  int orientation = 1;  ///< EXIF's: 1 to 8.
};

/// One file format. Its functions throw `Error`, also through the frames of its C library.
struct Codec {
  bool (*matches)(std::string_view file);
  /// Takes no memory that grows with the number of pixels.
  Header (*read_header)(std::string_view file);
  /// Makes `rgb` the pixels of a `Picture`. Without it, the pixels are read and dropped.
  void (*decode)(std::string_view file, std::vector<uint8_t>* rgb);
};

extern const Codec kGif, kJpeg, kPng, kWebp;

[[noreturn]] inline void fail_as_cut(std::string_view format) { fail("The {} file is cut short.", format); }

[[noreturn]] inline void fail_as_damaged(std::string_view format, std::string_view cause) {
  fail("The {} file is damaged ({}).", format, cause);
}

/// Lays RGBA pixels on white, in place, which leaves three quarters of the bytes.
void flatten(std::vector<uint8_t>& pixels);

/// The orientation in an EXIF block, or 1 if it has none that can be read.
int exif_orientation(std::string_view exif);

/// The unsigned number that these bytes spell.
inline uint32_t number_in(std::string_view bytes, bool is_big_endian) {
  uint32_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    number = number << 8 | static_cast<uint8_t>(bytes[is_big_endian ? i : bytes.size() - 1 - i]);
  return number;
}

}  // namespace moraine::image
