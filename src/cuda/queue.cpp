#include "cuda/queue.hpp"

#include "core/fail.hpp"
#include "cuda/disk_cache.hpp"

namespace leangrad::detail::gpu {
namespace {

std::string cubin_for(const char* operation, const std::string& source, int architecture) {
  static const auto* const cache = new DiskCache(DiskCache::usual_folder());
  const std::string key = identity_of(operation, source, architecture);
  if (std::optional<std::string> known = cache->find(key)) return std::move(*known);
  std::string cubin = compile_source(operation, source, architecture).cubin;
  static std::once_flag trimmed;
  std::call_once(trimmed, [] { cache->trim(); });
  cache->keep(key, cubin);
  return cubin;
}

}  // namespace

CUfunction Queue::kernel_for(const std::string& source) const {
  const std::lock_guard lock(gpu.kernels_mutex);
  CUfunction& kernel = gpu.kernels[source];
  if (kernel == nullptr) {
    CUmodule module = nullptr;
    check(
        gpu.api.cuModuleLoadData(&module, cubin_for(operation, source, gpu.architecture).c_str()));
    check(gpu.api.cuModuleGetFunction(&kernel, module, "run"));
  }
  return kernel;
}

void Queue::launch(CUfunction kernel, Index blocks, Index threads, const void* arguments) const {
  if (blocks > INT32_MAX)
    fail<ShapeError>(operation, "a GPU runs fewer than 2^31 blocks at once, but it needs ", blocks);
  void* list = const_cast<void*>(arguments);
  check(gpu.api.cuLaunchKernel(kernel, static_cast<unsigned>(blocks), 1, 1,
                               static_cast<unsigned>(threads), 1, 1, 0, gpu.stream, &list,
                               nullptr));
}

void Queue::clear(const View& array) const {
  if (array.numel == 0) return;
  check(gpu.api.cuMemsetD8Async(address_of(array.data), 0, bytes_for(array.numel, array.dtype),
                                gpu.stream));
}

}  // namespace leangrad::detail::gpu
