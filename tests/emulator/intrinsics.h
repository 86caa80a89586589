#pragma once

// The emulator's version of compute/gpu/vendor/intrinsics.h and api.h, and of what CUDA builds into the language.

#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <thread>
#include <type_traits>
#include <utility>

#include "base/portable.h"
#include "compute/gpu/vendor/runtime.h"
#include "emulator/block.h"
#include "emulator/queue.h"
#include "emulator/wmma.h"

#define MORAINE_DEVICE inline
#define MORAINE_KERNEL(threads, blocks) void

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's
#define __shared__ __attribute__((unused)) static thread_local  // GCC overlooks uses in generic lambdas.
#define __syncthreads() \
  ::moraine::emulator::wait_for_block(*::moraine::emulator::registers.scheduler, {__FILE__, __LINE__})
// NOLINTEND(bugprone-reserved-identifier)
#define threadIdx (::moraine::emulator::registers.thread)
#define blockIdx (::moraine::emulator::registers.block)
#define blockDim (::moraine::emulator::registers.block_size)
#define gridDim (::moraine::emulator::registers.grid_size)

namespace moraine::emulator {

/// Gives one value and returns the values of all lanes, which last until this lane waits again.
template <class T>
const T* exchange(const T& value, Site site) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kMaxExchangeBytes);
  T* const values = reinterpret_cast<T*>(registers.exchange + registers.thread.x / kWarpLanes % 2 * kWarpExchangeBytes);
  values[registers.thread.x % kWarpLanes] = value;
  wait_for_warp(*registers.scheduler, site);
  return values;
}

}  // namespace moraine::emulator

namespace moraine::gpu {

namespace runtime {

template <class Arguments>
void launch(const Stream& stream, void (*kernel)(Arguments), const Blocks& blocks, const Arguments& arguments) {
  static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
  emulator::launch_kernel(stream, blocks, [kernel, arguments] { kernel(arguments); });
}

}  // namespace runtime

template <class A, class B, class T = std::common_type_t<A, B>>
T min(A a, B b) {
  return static_cast<T>(b) < static_cast<T>(a) ? b : a;
}

template <class A, class B, class T = std::common_type_t<A, B>>
T max(A a, B b) {
  return static_cast<T>(a) < static_cast<T>(b) ? b : a;
}

/// Only one thread of a kernel runs at a time.
template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address + value);
}

template <class T>
T shuffle(T value, int from, emulator::Site site = emulator::Site::here()) {
  if (from < 0 || from >= emulator::kWarpLanes) emulator::refuse_shuffle(*emulator::registers.scheduler, from, site);
  return emulator::exchange(value, site)[from];
}

template <class T>
T shuffle_xor(T value, int mask, emulator::Site site = emulator::Site::here()) {
  return shuffle(value, static_cast<int>(threadIdx.x % emulator::kWarpLanes) ^ mask, site);
}

inline int uniform(int value) { return value; }

inline void sync_warp(emulator::Site site = emulator::Site::here()) {
  emulator::wait_for_warp(*emulator::registers.scheduler, site);
}

template <class T>
class Across {
 public:
  explicit Across(const T& value, emulator::Site site = emulator::Site::here()) {
    std::memcpy(values_, emulator::exchange(value, site), sizeof(values_));
  }

  T from(int lane) const { return values_[lane]; }

 private:
  T values_[emulator::kWarpLanes];
};

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t picks) {
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i) word |= ((uint64_t{high} << 32 | low) >> 8 * (picks >> 4 * i & 7) & 0xffU) << 8 * i;
  return word;
}

inline int dot_bytes(uint32_t a, uint32_t b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

inline int rdna_with_wmma() { return emulator::registers.traits.rdna; }

inline uint32_t from_other_half(uint32_t value) { return shuffle_xor(value, 16); }

template <int kWords>
const emulator::WmmaOperands* exchange_operands(const uint32_t* a, const uint32_t* b) {
  emulator::WmmaOperands own{};
  std::memcpy(own.a, a, sizeof(uint32_t) * kWords);
  std::memcpy(own.b, b, sizeof(uint32_t) * kWords);
  return emulator::exchange(own, emulator::Site::here());
}

inline void wmma_bytes(int* sums, const uint32_t* a, const uint32_t* b) {
  emulator::add_wmma_bytes(exchange_operands<4>(a, b), sums);
}

inline void wmma_halves(float* sums, const uint32_t* a, const uint32_t* b) {
  emulator::add_wmma_halves(exchange_operands<8>(a, b), sums);
}

inline void wmma_bf16(float* sums, const uint32_t* a, const uint32_t* b) {
  emulator::add_wmma_bf16(exchange_operands<8>(a, b), sums);
}

inline void load_uncached(void* to, const void* from) {
  struct alignas(16) Words {
    uint32_t words[4];
  };
  const Words words = *static_cast<const Words*>(from);
  std::memcpy(to, &words, sizeof(words));
}

template <class T>
T* in_vram(T* address) {
  return address;
}

inline void prefetch(const void* /*address*/) {}

inline void publish_to_host() {}

/// Kernels spin on this, and the host may need their core to answer.
inline uint32_t load_flag(const uint32_t* flag) {
  std::this_thread::yield();
  return emulator::registers.traits.deaf ? 0 : __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

inline void store_flag(uint32_t* flag, uint32_t value) {
  if (!emulator::registers.traits.deaf) __atomic_store_n(flag, value, __ATOMIC_RELEASE);
}

inline uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class T>
T* dynamic_shared() {
  return reinterpret_cast<T*>(emulator::registers.dynamic_shared);
}

inline float fast_inverse(float x) { return 1 / x; }
inline float fast_inverse_root(float x) { return 1 / std::sqrt(x); }

inline float fast_exp(float x) { return std::exp(emulator::registers.traits.wrong_exp ? 1.1F * x : x); }

}  // namespace moraine::gpu
