#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "image/picture.h"

/// A file that has been verified must decode, to the size that its header gave.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::shared_ptr<const moraine::image::Image> image;
  try {
    image = moraine::image::Image::open(std::string(data, data + size));
    if (image->width() * image->height() > 1 << 20) return 0;
    image->verify();
  } catch (const moraine::Error&) {
    return 0;
  }
  if (image->decode().rgb.size() != size_t{3} * image->width() * image->height()) std::abort();
  return 0;
}
