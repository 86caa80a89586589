// Makes a large NVIDIA card stand in for a GeForce. Preloaded into a program that links CUDA's runtime dynamically, it
// puts every stream into a green context of GPU_SLICE multiprocessors, and reports those and a GeForce's shared memory.
// GPU_SLICE=48x2 makes two such cards, which run at once but share one PCIe link and one memory bus. It affects only
// that process, and only the first real card.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

constexpr size_t kGeForceSharedMemory = size_t{99} * 1024;

/// A measurement on the whole card would pass for one on the slice, so every failure ends the process.
void require(bool is_so, const char* complaint) {
  if (is_so) return;
  std::fprintf(stderr, "gpu-slice: %s\n", complaint);
  std::_Exit(EXIT_FAILURE);
}

struct Slices {
  std::vector<CUgreenCtx> contexts;
  int multiprocessors = 0;  ///< Of each.

  Slices() {
    const char* const setting = std::getenv("GPU_SLICE");
    require(setting != nullptr, "Set GPU_SLICE to a number of multiprocessors.");
    char* rest = nullptr;
    const auto wanted = static_cast<unsigned>(std::strtoul(setting, &rest, 10));
    const auto cards = static_cast<unsigned>(*rest == 'x' ? std::strtoul(rest + 1, nullptr, 10) : 1);
    require(wanted > 0 && cards > 0, "GPU_SLICE must look like 48 or 48x2.");
    // With the usual eight hardware queues, one card's work could stand behind the other's.
    if (cards > 1) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    require(cudaInitDevice(0, 0, 0) == cudaSuccess, "There is no card.");
    CUdevResource card{};
    std::vector<CUdevResource> shares(cards);
    unsigned count = cards;
    require(cuDeviceGetDevResource(0, &card, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS &&
                cuDevSmResourceSplitByCount(shares.data(), &count, &card, nullptr, 0, wanted) == CUDA_SUCCESS &&
                count == cards,
            "The card cannot be divided so.");
    for (CUdevResource& share : shares) {
      CUdevResourceDesc description = nullptr;
      require(
          cuDevResourceGenerateDesc(&description, &share, 1) == CUDA_SUCCESS &&
              cuGreenCtxCreate(&contexts.emplace_back(), description, 0, CU_GREEN_CTX_DEFAULT_STREAM) == CUDA_SUCCESS,
          "The driver cannot make a green context of that size.");
    }
    // The driver rounds the number up to the card's granularity.
    multiprocessors = static_cast<int>(shares[0].sm.smCount);
    std::fprintf(stderr, "gpu-slice: %u x %d multiprocessors\n", cards, multiprocessors);
  }
};

const Slices& slices() {
  static const Slices all;
  return all;
}

thread_local int current_card = 0;

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(slices().contexts.size());
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_card;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_card = device;
  return reinterpret_cast<decltype(&cudaSetDevice)>(dlsym(RTLD_NEXT, __func__))(0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int priority) {
  require(
      cuGreenCtxStreamCreate(stream, slices().contexts[current_card], CU_STREAM_NON_BLOCKING, priority) == CUDA_SUCCESS,
      "The driver cannot make a stream in the green context.");
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const auto describe = reinterpret_cast<decltype(&cudaGetDeviceProperties)>(dlsym(RTLD_NEXT, __func__));
  const cudaError_t status = describe(properties, 0);
  // What Moraine has measured of a card goes by its address.
  properties->pciDomainID = slices().multiprocessors;
  properties->pciDeviceID += device;
  properties->multiProcessorCount = slices().multiprocessors;
  properties->sharedMemPerBlockOptin = std::min(properties->sharedMemPerBlockOptin, kGeForceSharedMemory);
  return status;
}

/// cuBLAS asks the driver itself, and would choose launches that only the whole card can hold.
extern "C" int cublasCreate_v2(void** handle) {  // NOLINT(readability-identifier-naming): cuBLAS names it.
  // RTLD_NEXT would not find a cuBLAS that came with a plug-in.
  void* const cublas = dlopen(("libcublas.so." + std::to_string(CUDART_VERSION / 1000)).c_str(), RTLD_NOW);
  require(cublas != nullptr, "The program's cuBLAS is of another major version of CUDA.");
  const auto create = reinterpret_cast<decltype(&cublasCreate_v2)>(dlsym(cublas, __func__));
  const auto confine = reinterpret_cast<int (*)(void*, int)>(dlsym(cublas, "cublasSetSmCountTarget"));
  const int status = create(handle);
  return status != 0 ? status : confine(*handle, slices().multiprocessors);
}
