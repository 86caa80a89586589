#pragma once

// Functions of floats whose bits do not depend on the C library. glibc's and MinGW's often differ in the last place.
// Their doubles do too, but that changes the nearest float about once in 2^28 times. A GPU keeps its own.

#include <cmath>
#include <cstdint>

#include "base/portable.h"

namespace moraine::compute {

#if MORAINE_ON_GPU
MORAINE_SHARED float cosine(float x) { return cosf(x); }
MORAINE_SHARED float sine(float x) { return sinf(x); }
MORAINE_SHARED float log_one_plus(float x) { return log1pf(x); }
#else
/// sin(x + quarters * pi / 2), as accurate as a double's for |x| < 2^30. MinGW's takes several times as long.
inline float turned_sine(double x, unsigned quarters) {
  constexpr double kRound = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  const double shifted = x * 0x1.45f306dc9c883p-1 + kRound;
  const double turns = shifted - kRound;
  quarters += static_cast<unsigned>(same_bits<uint64_t>(shifted));
  // pi / 2 in parts so short that their products are exact.
  const double rest = x - turns * 0x1.921fbp0 - turns * 0x1.5110bp-22 - turns * 0x1.18469898cc517p-44;
  // Taylor's series of the sine over x, or of the cosine, from the inside out.
  const bool is_sine = quarters % 2 == 0;
  double series = 1;
  for (int power = 16; power > 0; power -= 2)
    series = 1 - series * (rest * rest) * (is_sine ? 1.0 / (power * (power + 1)) : 1.0 / (power * (power - 1)));
  return static_cast<float>((is_sine ? rest : 1) * (quarters % 4 < 2 ? series : -series));
}

inline float cosine(float x) { return turned_sine(x, 1); }
inline float sine(float x) { return turned_sine(x, 0); }
MORAINE_SHARED float log_one_plus(float x) { return static_cast<float>(::log1p(double{x})); }
#endif

inline float exponential(float x) { return static_cast<float>(std::exp(double{x})); }

}  // namespace moraine::compute
