// A GPU's memory, from the stream-ordered allocator.
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <string_view>

#include "core/memory/device_memory.hpp"
#include "cuda/runtime/queue.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {
namespace gpu {
namespace {

// Checkers see a block's bounds and its freeing only if each one comes from the driver.
Allocator::Caching caching_for(const Queue& queue) {
  std::size_t total = 0;
  queue.check(queue.gpu.api.cuDeviceTotalMem(&total, queue.gpu.handle));
  const char* setting = std::getenv("LEANGRAD_CUDA_RECYCLE");
  const bool recycles = setting == nullptr || std::string_view(setting) != "0";
  return {.least_block = recycles ? 0 : SIZE_MAX, .largest_block = total / 8, .limit = total / 8};
}

std::size_t rounded_up(std::size_t bytes, std::size_t unit) {
  return std::max<std::size_t>((bytes + unit - 1) / unit, 1) * unit;
}

class GpuMemory final : public DeviceMemory, MemorySource {
 public:
  explicit GpuMemory(const Queue& queue)
      : gpu_(queue.gpu), api_(gpu_.api), allocator_(*this, gpu_.device, caching_for(queue)) {
    pages_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    pages_.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_.handle};
    if (api_.cuMemGetAllocationGranularity(&page_bytes_, &pages_,
                                           CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS)
      page_bytes_ = SIZE_MAX;
  }

  Allocator& allocator() override { return allocator_; }

  void upload(const char* operation, const void* from, const View& to) override {
    const Queue queue(operation, gpu_.device);
    queue.check(api_.cuMemcpyHtoDAsync(address_of(to.data), from, bytes_for(to.numel, to.dtype),
                                       gpu_.stream));
    queue.wait();
  }

  void download(const char* operation, const View& from, void* to) override {
    if (!from.contiguous) {
      const StepRecorder::Scope pause(nullptr);
      return download(operation, *Access::view(materialise(operation, from)), to);
    }
    const Queue queue(operation, gpu_.device);
    queue.check(api_.cuMemcpyDtoHAsync(to, address_of(from.data), bytes_for(from.numel, from.dtype),
                                       gpu_.stream));
    queue.wait();
  }

  void fill(const char* operation, const View& to, std::uint64_t bits) override {
    const Queue queue(operation, gpu_.device);
    if (bits == 0 && to.contiguous) return queue.clear(to);
    queue.for_each(to.numel, Fill{array_of(to), to.contiguous ? 1 : to.strides[0], bits});
  }

  void wait(const char* operation) override { Queue(operation, gpu_.device).wait(); }

 private:
  // A full device is no error yet. Waiting lets the driver take back what has been freed.
  template <class Take>
  bool try_to(const char* operation, Take take) {
    const Queue queue(operation, gpu_.device);
    CUresult result = take();
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      queue.wait();
      result = take();
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return false;
    queue.check(result);
    return true;
  }

  // Packed bits are written a word at a time.
  void* acquire(const char* operation, std::size_t bytes) override {
    CUdeviceptr block = 0;
    const auto take = [&] {
      return api_.cuMemAllocAsync(&block, rounded_up(bytes, 4), gpu_.stream);
    };
    return try_to(operation, take) ? std::bit_cast<void*>(block) : nullptr;
  }

  // It fails only after an error that the next call will report, or as the process ends.
  void release(void* block, std::size_t /*bytes*/) noexcept override {
    const CurrentContext current(gpu_);
    api_.cuMemFreeAsync(address_of(block), gpu_.stream);
  }

  // Less than a page is simply allocated.
  void* reserve(const char* operation, std::size_t bytes) override {
    if (bytes < page_bytes_) return acquire(operation, bytes);
    CUdeviceptr block = 0;
    const auto take = [&] {
      return api_.cuMemAddressReserve(&block, rounded_up(bytes, page_bytes_), 0, 0, 0);
    };
    return try_to(operation, take) ? std::bit_cast<void*>(block) : nullptr;
  }

  bool commit(const char* operation, void* block, std::size_t bytes) override {
    if (bytes < page_bytes_) return true;
    const std::size_t size = rounded_up(bytes, page_bytes_);
    return try_to(operation, [&] {
      CUmemGenericAllocationHandle memory = 0;
      CUresult result = api_.cuMemCreate(&memory, size, &pages_, 0);
      if (result != CUDA_SUCCESS) return result;
      result = api_.cuMemMap(address_of(block), size, 0, memory, 0);
      api_.cuMemRelease(memory);  // The mapping holds it.
      if (result != CUDA_SUCCESS) return result;
      const CUmemAccessDesc access{pages_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
      result = api_.cuMemSetAccess(address_of(block), size, &access, 1);
      if (result != CUDA_SUCCESS) api_.cuMemUnmap(address_of(block), size);
      return result;
    });
  }

  void unreserve(void* block, std::size_t bytes, bool is_committed) noexcept override {
    if (bytes < page_bytes_) return release(block, bytes);
    const CurrentContext current(gpu_);
    if (is_committed) {
      api_.cuStreamSynchronize(gpu_.stream);  // Unmapping is not ordered in the stream.
      api_.cuMemUnmap(address_of(block), rounded_up(bytes, page_bytes_));
    }
    api_.cuMemAddressFree(address_of(block), rounded_up(bytes, page_bytes_));
  }

  Gpu& gpu_;
  const Driver& api_;
  Allocator allocator_;
  CUmemAllocationProp pages_ = {};
  std::size_t page_bytes_ = 0;
};

constinit std::array<Device, 256> in_use;
constinit std::atomic<std::size_t> count_in_use = 0;

}  // namespace
}  // namespace gpu

DeviceMemory& device_memory(const char* operation, Device device) {
  static constinit std::array<std::atomic<DeviceMemory*>, 256> memories = {};
  static constinit std::mutex starting;
  std::atomic<DeviceMemory*>& known = memories[device.index];
  if (known == nullptr) {
    const std::lock_guard lock(starting);
    if (known == nullptr) {
      known = new gpu::GpuMemory(gpu::Queue(operation, device));
      gpu::in_use[gpu::count_in_use] = device;
      ++gpu::count_in_use;
    }
  }
  return *known;
}

std::span<const Device> devices_in_use() noexcept {
  return {gpu::in_use.data(), gpu::count_in_use};
}

}  // namespace leangrad::detail
