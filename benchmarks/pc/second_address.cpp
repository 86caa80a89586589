// Gives registered RAM a second address on the GPU, as Windows' driver does. Linux's returns the host's own address, so
// a kernel that is handed the wrong one would never show there. This is preloaded into a program that links CUDA's
// runtime dynamically. It maps each range twice and registers only the second mapping: a kernel cannot read the first.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>

namespace {

struct Alias {
  std::byte* start;
  size_t bytes;
};

struct Aliases {
  std::mutex mutex;
  std::map<const std::byte*, Alias> by_host_address;
};

/// Never destroyed, since memory may be unregistered while the program exits.
Aliases& aliases() {
  static auto* const all = new Aliases;
  return *all;
}

/// The second address of a registered byte. Any other stays as it is.
void* registered(const void* address) {
  const auto* const byte = static_cast<const std::byte*>(address);
  const std::lock_guard lock(aliases().mutex);
  if (const auto after = aliases().by_host_address.upper_bound(byte); after != aliases().by_host_address.begin()) {
    const auto& [start, alias] = *std::prev(after);
    if (byte < start + alias.bytes) return alias.start + (byte - start);
  }
  return const_cast<void*>(address);
}

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

cudaError_t cudaHostRegister(void* host, size_t bytes, unsigned flags) {
  void* const alias = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (alias == MAP_FAILED) return cudaErrorMemoryAllocation;
  std::memcpy(alias, host, bytes);
  // With an old size of 0, this maps the same pages once more.
  if (mremap(alias, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, host) != host) return cudaErrorMemoryAllocation;
  const cudaError_t status = next<decltype(cudaHostRegister)>(__func__)(alias, bytes, flags);
  const std::lock_guard lock(aliases().mutex);
  if (aliases().by_host_address.empty()) std::fprintf(stderr, "second-address: %p is %p on the GPU\n", host, alias);
  aliases().by_host_address[static_cast<std::byte*>(host)] = {static_cast<std::byte*>(alias), bytes};
  return status;
}

cudaError_t cudaHostUnregister(void* host) {
  const cudaError_t status = next<decltype(cudaHostUnregister)>(__func__)(registered(host));
  const std::lock_guard lock(aliases().mutex);
  if (const auto entry = aliases().by_host_address.extract(static_cast<std::byte*>(host)))
    munmap(entry.mapped().start, entry.mapped().bytes);
  return status;
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  return next<decltype(cudaHostGetDevicePointer)>(__func__)(device, registered(host), flags);
}

/// Copies take the host's address on Windows too.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  static const auto copy = next<decltype(cudaMemcpyAsync)>(__func__);
  return copy(registered(to), registered(from), bytes, kind, stream);
}
