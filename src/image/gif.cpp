#include <gif_lib.h>

#include <algorithm>
#include <memory>

#include "image/codec.h"

namespace moraine::image {
namespace {

[[noreturn]] void fail_for_gif(int code) {
  if (code == D_GIF_ERR_READ_FAILED || code == D_GIF_ERR_NO_SCRN_DSCR) fail_as_cut("GIF");
  const char* cause = GifErrorString(code);
  fail_as_damaged("GIF", cause != nullptr ? cause : "it cannot be decoded");
}

/// Stands before the pixels of the first frame.
class GifReader {
 public:
  explicit GifReader(std::string_view file) : rest_(file) {
    int code = 0;
    gif_.reset(DGifOpen(&rest_, read, &code));
    if (!gif_) fail_for_gif(code);
    for (GifRecordType record{}; record != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == TERMINATE_RECORD_TYPE) fail_as_damaged("GIF", "it has no frame");
      if (record == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    if (frame().Width == 0 || frame().Height == 0) fail_as_damaged("GIF", "its frame is empty");
  }

  const GifImageDesc& frame() const { return gif_->Image; }
  /// The screen grows to hold the frame.
  Header header() const {
    return {std::max(gif_->SWidth, frame().Left + frame().Width),
            std::max(gif_->SHeight, frame().Top + frame().Height)};
  }
  /// The index of the pixels around the frame.
  int background() const { return std::max(transparent_, 0); }

  void read_line(std::vector<GifPixelType>& line) { check(DGifGetLine(gif_.get(), line.data(), frame().Width)); }

  void paint(int index, uint8_t* pixel) const {
    const ColorMapObject* palette = frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap;
    if (index == transparent_) {
      std::fill_n(pixel, 3, 255);
    } else if (palette == nullptr || index >= palette->ColorCount) {
      std::fill_n(pixel, 3, palette == nullptr ? index : 0);
    } else {
      const GifColorType& colour = palette->Colors[index];
      std::ranges::copy(std::initializer_list<uint8_t>{colour.Red, colour.Green, colour.Blue}, pixel);
    }
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int read(GifFileType* gif, GifByteType* into, int wanted) {
    auto& rest = *static_cast<std::string_view*>(gif->UserData);
    const size_t count = rest.copy(reinterpret_cast<char*>(into), wanted);
    rest.remove_prefix(count);
    return static_cast<int>(count);
  }

  void check(int status) const {
    if (status != GIF_OK) fail_for_gif(gif_->Error);
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
      transparent_ = control.TransparentColor;
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  std::string_view rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

void decode_gif(std::string_view file, std::vector<uint8_t>* rgb) {
  GifReader reader(file);
  const Header screen = reader.header();
  const GifImageDesc& frame = reader.frame();
  if (rgb != nullptr) {
    rgb->resize(3 * screen.width * screen.height);
    for (size_t at = 0; at < rgb->size(); at += 3) reader.paint(reader.background(), &(*rgb)[at]);
  }

  std::vector<GifPixelType> line(frame.Width);
  const auto read_lines = [&](int first, int step) {
    for (int y = first; y < frame.Height; y += step) {
      reader.read_line(line);
      if (rgb == nullptr) continue;
      uint8_t* row = &(*rgb)[3 * ((frame.Top + y) * screen.width + frame.Left)];
      for (size_t x = 0; x < line.size(); ++x) reader.paint(line[x], row + 3 * x);
    }
  };
  if (!frame.Interlace) return read_lines(0, 1);
  read_lines(0, 8);
  for (const int step : {8, 4, 2}) read_lines(step / 2, step);
}

}  // namespace

constexpr Codec kGif{[](std::string_view file) { return file.starts_with("GIF87a") || file.starts_with("GIF89a"); },
                     [](std::string_view file) { return GifReader(file).header(); }, decode_gif};

}  // namespace moraine::image
