// Makes a large NVIDIA card stand in for a GeForce. Preloaded into a program that links CUDA's runtime dynamically, it
// puts every stream into a green context of GPU_SLICE multiprocessors, and reports those and a GeForce's shared memory.
// It affects only that process, and only the first card.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr size_t kGeForceSharedMemory = size_t{99} * 1024;

/// A measurement on the whole card would pass for one on the slice, so every failure ends the process.
void require(bool is_so, const char* complaint) {
  if (is_so) return;
  std::fprintf(stderr, "gpu-slice: %s\n", complaint);
  std::_Exit(EXIT_FAILURE);
}

struct Slice {
  CUgreenCtx context = nullptr;
  CUdevResource multiprocessors{};

  Slice() {
    const char* const setting = std::getenv("GPU_SLICE");
    const auto wanted = static_cast<unsigned>(setting != nullptr ? std::strtoul(setting, nullptr, 10) : 0);
    require(wanted > 0, "Set GPU_SLICE to a number of multiprocessors.");
    require(cudaInitDevice(0, 0, 0) == cudaSuccess, "There is no card.");
    CUdevResource card{};
    CUdevResourceDesc description = nullptr;
    unsigned count = 1;
    require(cuDeviceGetDevResource(0, &card, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS &&
                cuDevSmResourceSplitByCount(&multiprocessors, &count, &card, nullptr, 0, wanted) == CUDA_SUCCESS &&
                cuDevResourceGenerateDesc(&description, &multiprocessors, count) == CUDA_SUCCESS &&
                cuGreenCtxCreate(&context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM) == CUDA_SUCCESS,
            "The driver cannot make a green context of that size.");
    // The driver rounds the number up to the card's granularity.
    std::fprintf(stderr, "gpu-slice: %u multiprocessors\n", multiprocessors.sm.smCount);
  }
};

const Slice& slice() {
  static const Slice one;
  return one;
}

}  // namespace

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int priority) {
  require(cuGreenCtxStreamCreate(stream, slice().context, CU_STREAM_NON_BLOCKING, priority) == CUDA_SUCCESS,
          "The driver cannot make a stream in the green context.");
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const auto describe = reinterpret_cast<decltype(&cudaGetDeviceProperties)>(dlsym(RTLD_NEXT, __func__));
  const cudaError_t status = describe(properties, device);
  properties->multiProcessorCount = static_cast<int>(slice().multiprocessors.sm.smCount);
  properties->sharedMemPerBlockOptin = std::min(properties->sharedMemPerBlockOptin, kGeForceSharedMemory);
  return status;
}

/// cuBLAS asks the driver itself, and would choose launches that only the whole card can hold.
extern "C" int cublasCreate_v2(void** handle) {  // NOLINT(readability-identifier-naming): cuBLAS names it.
  const auto create = reinterpret_cast<decltype(&cublasCreate_v2)>(dlsym(RTLD_NEXT, __func__));
  const auto confine = reinterpret_cast<int (*)(void*, int)>(dlsym(RTLD_NEXT, "cublasSetSmCountTarget"));
  const int status = create(handle);
  return status != 0 ? status : confine(*handle, static_cast<int>(slice().multiprocessors.sm.smCount));
}
