#pragma once

/// Marks a small function that is compiled for both the CPU and the GPU.
#if defined(__CUDACC__) || defined(__HIP__)
#define MORAINE_SHARED __host__ __device__ __attribute__((always_inline)) inline
#else
#define MORAINE_SHARED inline
#endif

#define MORAINE_PRAGMA(text) _Pragma(#text)
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define MORAINE_ON_GPU 1
#define MORAINE_UNROLL MORAINE_PRAGMA(unroll)
#define MORAINE_UNROLL_BY(count) MORAINE_PRAGMA(unroll count)
#else
#define MORAINE_ON_GPU 0
#if defined(MORAINE_CPU_KERNELS)
#define MORAINE_UNROLL MORAINE_UNROLL_BY(32)
#define MORAINE_UNROLL_BY(count) MORAINE_PRAGMA(GCC unroll count)
#else
#define MORAINE_UNROLL
#define MORAINE_UNROLL_BY(count)
#endif
#endif

namespace moraine {

template <class T>
MORAINE_SHARED constexpr T ceil_div(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
MORAINE_SHARED constexpr T round_up(T value, T step) {
  return ceil_div(value, step) * step;
}

/// The same address, which is not in a GPU's shared memory. Unless AMD's compiler is told so, it uses flat loads, which
/// also count as accesses to shared memory and are awaited with those.
template <class T>
MORAINE_SHARED T* as_global(T* address) {
#if defined(__HIP_DEVICE_COMPILE__)
  using Global = __attribute__((address_space(1))) T;
  return (T*)reinterpret_cast<Global*>(reinterpret_cast<unsigned long>(address));  // No C++ cast changes the space.
#else
  return address;
#endif
}

/// `std::bit_cast` for code that also runs on a GPU.
template <class To, class From>
MORAINE_SHARED To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

}  // namespace moraine
