#include "cuda/runtime/queue.hpp"

#include "core/fail.hpp"
#include "cuda/runtime/disk_cache.hpp"

namespace leangrad::detail::gpu {
namespace {

constexpr std::size_t most_bytes_cleared_by_kernel = std::size_t{1} << 18U;

std::string image_for(const char* operation, const std::string& source, int architecture) {
  static const auto* const cache = new DiskCache(DiskCache::usual_folder());
  const std::string key = identity_of(operation, source, architecture);
  if (std::optional<std::string> known = cache->find(key)) return std::move(*known);
  std::string image = compile_source(operation, source, architecture).image;
  static std::once_flag trimmed;
  std::call_once(trimmed, [] { cache->trim(); });
  cache->keep(key, image);
  return image;
}

}  // namespace

// The driver needs memory of its own, which cached blocks must not stand in the way of.
template <class Call>
void Queue::with_room(Call call) const {
  const CUresult result = call();
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return check(result);
  make_room();
  check(call());
}

void Queue::make_room() const { device_memory(operation, gpu.device).release_unused(operation); }

void Queue::will_read(const View& array) const {
  if (array.device == gpu.device && array.numel > 0)
    check(gpu.hazards.before_read(array.storage->data, stream));
}

void Queue::will_write(const View& array) const {
  if (array.device == gpu.device && array.numel > 0)
    check(gpu.hazards.before_write(array.storage->data, stream));
}

// Two threads that race both compile, without holding up the others.
CUfunction Queue::kernel_for(const std::string& source) const {
  std::unique_lock lock(gpu.kernels_mutex);
  CUfunction& kernel = gpu.kernels[source];
  if (kernel != nullptr) return kernel;
  lock.unlock();
  const std::string image = image_for(operation, source, gpu.architecture);
  CUmodule module = nullptr;
  CUfunction loaded = nullptr;
  with_room([&] { return gpu.api.cuModuleLoadData(&module, image.c_str()); });
  with_room([&] { return gpu.api.cuModuleGetFunction(&loaded, module, "run"); });
  lock.lock();
  return kernel = loaded;
}

void Queue::launch(CUfunction kernel, Index blocks, Index threads,
                   std::span<const std::byte> arguments) const {
  if (blocks > INT32_MAX)
    fail<ShapeError>(operation, "a GPU runs fewer than 2^31 blocks at once, but it needs ", blocks);
  KernelCall call{kernel,
                  static_cast<unsigned>(blocks),
                  static_cast<unsigned>(threads),
                  {arguments.begin(), arguments.end()}};
  if (stream.may_hold && stream.held.try_to_hold(call)) return;
  CUstream handle = stream.handle();
  check(stream.held.take_failure());
  with_room([&] { return call.launch(gpu.api, handle); });
}

void Queue::clear(const View& array) const {
  if (array.numel == 0) return;
  const std::size_t bytes = bytes_for(array.numel, array.dtype);
  // A kernel can join a graph.
  if (stream.may_hold && bytes <= most_bytes_cleared_by_kernel)
    return for_each(static_cast<Index>(bytes), Fill{{array.data, Array::Type::byte}, 1, 0});
  check(gpu.api.cuMemsetD8Async(address_of(array.data), 0, bytes, stream.handle()));
}

}  // namespace leangrad::detail::gpu
