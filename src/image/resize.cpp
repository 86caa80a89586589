// Separable resampling in Pillow's arithmetic: weights in fixed point, columns before rows, and 8 bits in between.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "image/picture.h"

namespace moraine::image {
namespace {

constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

double radius_of(Filter filter) { return filter == Filter::kBilinear ? 1 : filter == Filter::kBicubic ? 2 : 3; }

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double response(Filter filter, double offset) {
  const double x = std::abs(offset);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;  // Keys' cubic with a = -0.5.
}

/// The inputs of one output along an axis.
struct Taps {
  size_t first;
  std::vector<int32_t> weights;
};

std::vector<Taps> taps_along(int from, int to, Filter filter) {
  const double scale = static_cast<double>(from) / to, widening = std::max(scale, 1.0);
  const double reach = radius_of(filter) * widening, narrowing = 1 / widening;
  std::vector<Taps> all;
  std::vector<double> exact;
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    double sum = 0;
    exact.clear();
    for (int at = first; at < end; ++at) sum += exact.emplace_back(response(filter, (at - centre + 0.5) * narrowing));
    Taps& taps = all.emplace_back(Taps{static_cast<size_t>(first), {}});
    for (const double weight : exact)
      taps.weights.push_back(static_cast<int32_t>(std::lround(weight / sum * (1 << kFractionBits))));
  }
  return all;
}

constexpr size_t kLanes = 48;  ///< Bytes that are weighed at once: one column of 16 rows, or 16 pixels of a row.

/// Writes `count` bytes, at most `kLanes`, of the weighted sum of lines that lie `stride` apart. A weight is split in
/// two halves of 16 bits, whose products baseline x86-64 can vectorise.
inline void weigh(const uint8_t* lines, size_t stride, const Taps& taps, size_t count, uint8_t* out) {
  std::array<int32_t, kLanes> high{}, low{};
  lines += taps.first * stride;
  for (const int32_t weight : taps.weights) {
    const auto upper = static_cast<int16_t>(weight >> 11), lower = static_cast<int16_t>(weight & 2047);
    for (size_t i = 0; i < count; ++i) {
      const int16_t sample = lines[i];
      high[i] += sample * upper;
      low[i] += sample * lower;
    }
    lines += stride;
  }
  for (size_t i = 0; i < count; ++i) out[i] = std::clamp((high[i] * 2048 + low[i] + kHalf) >> kFractionBits, 0, 255);
}

Picture with_height(const Picture& picture, int height, Filter filter) {
  const size_t stride = size_t{3} * picture.width;
  Picture result{picture.width, height, std::vector<uint8_t>(stride * height)};
  uint8_t* out = result.rgb.data();
  for (const Taps& taps : taps_along(picture.height, height, filter)) {
    size_t x = 0;
    for (; x + kLanes <= stride; x += kLanes) weigh(picture.rgb.data() + x, stride, taps, kLanes, out + x);
    weigh(picture.rgb.data() + x, stride, taps, stride - x, out + x);
    out += stride;
  }
  return result;
}

/// Strips of rows are transposed, so that a column's bytes lie together.
Picture with_width(const Picture& picture, int width, Filter filter) {
  constexpr size_t kRows = kLanes / 3;
  const size_t from = picture.width, to = width, height = picture.height;
  const std::vector<Taps> columns = taps_along(picture.width, width, filter);
  Picture result{width, picture.height, std::vector<uint8_t>(3 * to * height)};
  std::vector<uint8_t> strip(from * kLanes), resized(to * kLanes);
  const auto transpose = [](const uint8_t* source, size_t source_step, uint8_t* target, size_t target_step,
                            size_t count) {
    for (size_t i = 0; i < count; ++i) std::memcpy(target + i * target_step, source + i * source_step, 3);
  };
  for (size_t top = 0; top < height; top += kRows) {
    const size_t rows = std::min(kRows, height - top);
    for (size_t y = 0; y < rows; ++y) transpose(&picture.rgb[3 * (top + y) * from], 3, &strip[3 * y], kLanes, from);
    for (size_t x = 0; x < to; ++x) weigh(strip.data(), kLanes, columns[x], kLanes, &resized[x * kLanes]);
    for (size_t y = 0; y < rows; ++y) transpose(&resized[3 * y], kLanes, &result.rgb[3 * (top + y) * to], 3, to);
  }
  return result;
}

}  // namespace

Picture resize(const Picture& picture, int width, int height, Filter filter) {
  if (width == picture.width) return height == picture.height ? picture : with_height(picture, height, filter);
  Picture result = with_width(picture, width, filter);
  if (height != picture.height) result = with_height(result, height, filter);
  return result;
}

}  // namespace moraine::image
