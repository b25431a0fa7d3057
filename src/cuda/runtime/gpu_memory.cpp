// A GPU's memory, from a stream-ordered pool. A block is freed on the stream that wrote it last.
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

// The most that the cache keeps, and the size up to which the pool below it keeps its free pages.
std::size_t kept_bytes_of(const Queue& queue) {
  std::size_t total = 0;
  queue.check(queue.gpu.api.cuDeviceTotalMem(&total, queue.gpu.handle));
  return total / 8;
}

// Checkers see a block's bounds and its freeing only if each one comes from the driver.
Allocator::Caching caching_for(const Queue& queue) {
  const std::size_t kept = kept_bytes_of(queue);
  const char* setting = std::getenv("LEANGRAD_CUDA_RECYCLE");
  const bool recycles = setting == nullptr || std::string_view(setting) != "0";
  return {.least_block = recycles ? 0 : SIZE_MAX, .largest_block = kept, .limit = kept};
}

// Without a threshold, each wait would return the free pages, and the next step map them again.
// The device's default pool is the application's to set.
CUmemoryPool new_pool(const Queue& queue) {
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, queue.gpu.handle};
  CUmemoryPool pool = nullptr;
  queue.check(queue.gpu.api.cuMemPoolCreate(&pool, &properties));
  cuuint64_t threshold = kept_bytes_of(queue);
  queue.check(
      queue.gpu.api.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  return pool;
}

std::size_t rounded_up(std::size_t bytes, std::size_t unit) {
  return std::max<std::size_t>((bytes + unit - 1) / unit, 1) * unit;
}

// A loan may end on any thread, so the legacy stream stands for a thread's default one, with which
// it is always in order.
CUstream foreign(void* stream) {
  return stream == nullptr || stream == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY
                                                             : static_cast<CUstream>(stream);
}

// Those calls that cannot throw fail only after an error that the next call will report, or as the
// process ends.
class GpuMemory final : public DeviceMemory, MemorySource {
 public:
  explicit GpuMemory(const Queue& queue)
      : gpu_(queue.gpu),
        api_(gpu_.api),
        hazards_(gpu_.hazards),
        pool_(new_pool(queue)),
        allocator_(*this, gpu_.device, caching_for(queue)) {
    pages_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    pages_.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_.handle};
    if (api_.cuMemGetAllocationGranularity(&page_bytes_, &pages_,
                                           CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS)
      page_bytes_ = SIZE_MAX;
  }

  Allocator& allocator() override { return allocator_; }

  void upload(const char* operation, const void* from, const View& to) override {
    const Queue queue(operation, gpu_.device);
    queue.will_write(to);
    queue.stream.upload(operation, from, address_of(to.data), bytes_for(to.numel, to.dtype));
  }

  void download(const char* operation, const View& from, void* to) override {
    if (!from.contiguous) {
      const StepRecorder::Scope pause(nullptr);
      return download(operation, *Access::view(materialise(operation, from)), to);
    }
    const Queue queue(operation, gpu_.device);
    queue.will_read(from);
    queue.stream.download(operation, address_of(from.data), to, bytes_for(from.numel, from.dtype));
  }

  void start_download(const char* operation, const View& from, const View& to) override {
    if (!from.contiguous) return download(operation, from, to.data);
    const Queue queue(operation, gpu_.device);
    queue.will_read(from);
    queue.stream.start_download(operation, address_of(from.data), to);
  }

  void start_deferring(const char* operation) override {
    Queue(operation, gpu_.device).stream.may_hold = true;
  }

  bool finish_deferred(const char* operation) override {
    const Queue queue(operation, gpu_.device);
    queue.stream.may_hold = false;
    queue.stream.held.flush();
    const bool has_passed = queue.stream.read(operation, queue.stream.deferred_flag);
    queue.check(queue.stream.held.take_failure());
    return has_passed;
  }

  void fill(const char* operation, const View& to, std::uint64_t bits) override {
    const Queue queue(operation, gpu_.device);
    queue.will_write(to);
    if (bits == 0 && to.contiguous) return queue.clear(to);
    queue.for_each(to.numel, Fill{array_of(to), to.contiguous ? 1 : to.strides[0], bits});
  }

  void wait(const char* operation) override {
    const CurrentContext current(gpu_);
    if (Stream* own = Stream::find(gpu_)) own->held.flush();
    check(operation, api_.cuCtxSynchronize());
  }

  void release_unused(const char* operation) override {
    allocator_.release_cache();
    drain_pool(operation);
  }

  void lend(const char* operation, const Storage& buffer, void* stream) override {
    const CurrentContext current(gpu_);
    for (Stream* user : hazards_.users_of(buffer.data))
      check(operation, hazards_.order(user->handle(), foreign(stream)));
  }

  void take_back(const Storage& buffer, void* stream) noexcept override {
    const CurrentContext current(gpu_);
    make_users_wait(buffer.data, stream);
  }

  void start_borrowing(const char* operation, const void* buffer, void* stream) override {
    const Queue queue(operation, gpu_.device);
    hazards_.add(buffer);
    CUresult result = hazards_.before_read(buffer, queue.stream);
    if (result == CUDA_SUCCESS) result = make_users_wait(buffer, stream);
    if (result != CUDA_SUCCESS) hazards_.remove(buffer);
    queue.check(result);
  }

  void stop_borrowing(const void* buffer) noexcept override { wait_for_users(buffer); }

 private:
  // Any later user will wait for the first of these.
  CUresult make_users_wait(const void* block, void* stream) noexcept {
    for (Stream* user : hazards_.users_of(block)) {
      if (const CUresult result = hazards_.order(foreign(stream), user->handle());
          result != CUDA_SUCCESS)
        return result;
    }
    return CUDA_SUCCESS;
  }

  // The pool gives up a freed block only once the work before it is done.
  void drain_pool(const char* operation) {
    wait(operation);
    trim();
  }

  // A full device is no error yet.
  template <class Take>
  bool try_to(const char* operation, Take take) {
    const CurrentContext current(gpu_);
    CUresult result = take();
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      drain_pool(operation);
      result = take();
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return false;
    check(operation, result);
    return true;
  }

  // Packed bits are written a word at a time.
  void* acquire(const char* operation, std::size_t bytes) override {
    Stream& stream = Queue(operation, gpu_.device).stream;
    CUdeviceptr address = 0;
    const auto take = [&] {
      return api_.cuMemAllocFromPoolAsync(&address, rounded_up(bytes, 4), pool_, stream.handle());
    };
    if (!try_to(operation, take)) return nullptr;
    void* block = std::bit_cast<void*>(address);
    hazards_.add(block);
    hazards_.before_write(block, stream);
    return block;
  }

  // Taking another thread's block would make this one wait for all of that thread's work.
  bool claim(void* block) noexcept override {
    Stream* own = Stream::find(gpu_);
    if (own == nullptr || hazards_.users_of(block)[0] != own) return false;
    const CurrentContext current(gpu_);
    return hazards_.before_write(block, *own) == CUDA_SUCCESS;
  }

  void release(void* block, std::size_t /*bytes*/) noexcept override {
    const CurrentContext current(gpu_);
    const Hazards::Users users = hazards_.remove(block);
    for (Stream* user : users) hazards_.order(*user, *users[0]);
    api_.cuMemFreeAsync(address_of(block), users[0]->handle());
  }

  void trim() noexcept override {
    const CurrentContext current(gpu_);
    api_.cuMemPoolTrimTo(pool_, 0);
  }

  // Less than a page is simply allocated.
  void* reserve(const char* operation, std::size_t bytes) override {
    if (bytes < page_bytes_) return acquire(operation, bytes);
    CUdeviceptr address = 0;
    const auto take = [&] {
      return api_.cuMemAddressReserve(&address, rounded_up(bytes, page_bytes_), 0, 0, 0);
    };
    if (!try_to(operation, take)) return nullptr;
    void* block = std::bit_cast<void*>(address);
    hazards_.add(block);
    return block;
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
    wait_for_users(block);  // Unmapping is not ordered in any stream.
    const CurrentContext current(gpu_);
    if (is_committed) api_.cuMemUnmap(address_of(block), rounded_up(bytes, page_bytes_));
    api_.cuMemAddressFree(address_of(block), rounded_up(bytes, page_bytes_));
  }

  void wait_for_users(const void* block) noexcept {
    const CurrentContext current(gpu_);
    for (Stream* user : hazards_.remove(block)) api_.cuStreamSynchronize(user->handle());
  }

  Gpu& gpu_;
  const Driver& api_;
  Hazards& hazards_;
  CUmemoryPool pool_;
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
