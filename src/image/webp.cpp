#include <webp/decode.h>
#include <webp/demux.h>

#include <array>
#include <memory>
#include <new>

#include "image/codec.h"

namespace moraine::image {
namespace {

using Demuxer = std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)>;

Demuxer demux(std::string_view file) {
  if (number_in(file.substr(4, 4), false) > file.size() - 8) fail_as_cut("WebP");
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  Demuxer demuxer(WebPDemux(&data), WebPDemuxDelete);
  if (!demuxer) fail_as_damaged("WebP", "its chunks cannot be read");
  return demuxer;
}

Header read_webp_header(std::string_view file) {
  const Demuxer demuxer = demux(file);
  Header header{WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH),
                WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT)};
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &exif) != 0)
    header.orientation = exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  return header;
}

void decode_webp(std::string_view file, std::vector<uint8_t>* rgb) {
  const Demuxer demuxer = demux(file);
  WebPIterator frame{};
  WebPDecoderConfig config{};
  if (WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0 || WebPInitDecoderConfig(&config) == 0)
    fail_as_damaged("WebP", "it has no frame");

  std::array<uint8_t, 4> dropped{};
  config.output.colorspace = MODE_RGBA;
  config.output.is_external_memory = 1;
  if (rgb != nullptr) {
    // An animation's frame may cover only a part of the canvas, within which the demuxer has found it to lie.
    const size_t stride = size_t{4} * WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH);
    const size_t start = frame.y_offset * stride + size_t{4} * frame.x_offset;
    rgb->assign(stride * WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT), 0);
    config.output.u.RGBA = {&(*rgb)[start], static_cast<int>(stride), rgb->size() - start};
  } else {
    config.options.use_scaling = config.options.scaled_width = config.options.scaled_height = 1;
    config.output.u.RGBA = {dropped.data(), 4, dropped.size()};
  }
  const VP8StatusCode status = WebPDecode(frame.fragment.bytes, frame.fragment.size, &config);
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) fail_as_damaged("WebP", "its pixels cannot be decoded");
  if (rgb != nullptr) flatten(*rgb);
}

bool is_webp(std::string_view file) {
  return file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP";
}

}  // namespace

constexpr Codec kWebp{is_webp, read_webp_header, decode_webp};

}  // namespace moraine::image
