#include "emulator/wmma.h"

#include <array>
#include <cstring>

#include "quant/half.h"

namespace moraine::emulator {
namespace {

constexpr int kSide = 16;
constexpr int kRegisters = 8;

int byte_value(int8_t byte) { return byte; }

/// A row of A or a column of B. On RDNA 3 it is poison unless its two copies agree.
template <class Element>
std::array<Element, kSide> line(int rdna, const uint32_t* lower_lane, const uint32_t* upper_lane) {
  constexpr size_t kHalfBytes = sizeof(Element) * kSide / 2;
  std::array<Element, kSide> elements;
  std::memcpy(elements.data(), lower_lane, kHalfBytes);
  std::memcpy(elements.data() + kSide / 2, upper_lane + (rdna == 3 ? kHalfBytes / 4 : 0), kHalfBytes);
  if (rdna == 3 && std::memcmp(lower_lane, upper_lane, 2 * kHalfBytes) != 0) elements.fill(static_cast<Element>(-1));
  return elements;
}

template <class Element, class Sum>
void add_product(const WmmaOperands* lanes, Sum* sums, Sum (&number)(Element)) {
  Registers& self = registers;
  const int rdna = self.traits.rdna;
  const int lane = static_cast<int>(self.thread.x % kWarpLanes);
  const int j = lane % kSide;
  const auto column = line<Element>(rdna, lanes[j].b, lanes[j + kSide].b);
  for (int index = 0; index < kRegisters; ++index) {
    const int i = rdna == 3 ? 2 * index + lane / kSide : index + lane / kSide * kRegisters;
    const auto row = line<Element>(rdna, lanes[i].a, lanes[i + kSide].a);
    for (int k = 0; k < kSide; ++k) sums[index] += number(row[k]) * number(column[k]);
  }
  if (self.traits.wrong_matrix && lane == 21) sums[5] += 1;
  self.matrix_multiply_adds += kRegisters * kSide;
}

}  // namespace

void add_wmma_bytes(const WmmaOperands* lanes, int* sums) { add_product(lanes, sums, byte_value); }

void add_wmma_halves(const WmmaOperands* lanes, float* sums) { add_product(lanes, sums, quant::half_to_float); }

void add_wmma_bf16(const WmmaOperands* lanes, float* sums) { add_product(lanes, sums, quant::bf16_to_float); }

}  // namespace moraine::emulator
