// The driver's entry points. All work is done at once. SIMULATED_GPUS sets how many there are.
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <list>

#include <cuda.h>

#include "cuda/simulator/kernels.hpp"
#include "cuda/simulator/memory.hpp"

namespace {

using namespace simulator;

constexpr std::size_t page_bytes = std::size_t{2} << 20U;

constinit thread_local int pushed_contexts = 0;
constinit std::atomic<long> waits = 0;
char the_stream;

int simulated_gpus() {
  const char* given = std::getenv("SIMULATED_GPUS");
  return given != nullptr ? std::atoi(given) : 2;
}

template <class Work>
CUresult in_context(Work work) {
  if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const std::lock_guard lock(machine());
  const CUresult result = work();
  return take_fault() ? CUDA_ERROR_ILLEGAL_ADDRESS : result;
}

template <class Work>
CUresult in_stream(CUstream stream, Work work) {
  return stream == reinterpret_cast<CUstream>(&the_stream) ? in_context(work)
                                                           : CUDA_ERROR_INVALID_HANDLE;
}

CUresult succeeds_if(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  return holds ? CUDA_SUCCESS : otherwise;
}

template <class T>
CUresult give(T* result, T value) {
  *result = value;
  return CUDA_SUCCESS;
}

CUresult copy(void* to, const void* from, std::size_t bytes) {
  if (to != nullptr && from != nullptr) std::memcpy(to, from, bytes);
  return CUDA_SUCCESS;
}

void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

}  // namespace

bool simulator::has_context() { return pushed_contexts > 0; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

/// How often the host has waited for the device. Only the simulator has this.
long simulated_waits() { return waits; }

CUresult cuInit(unsigned /*flags*/) {
  return succeeds_if(simulated_gpus() > 0, CUDA_ERROR_NO_DEVICE);
}
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text,
              error == CUDA_ERROR_ILLEGAL_ADDRESS ? last_fault() : "a simulated call is invalid");
}

CUresult cuDeviceGetCount(int* count) { return give(count, simulated_gpus()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  return give(bytes, device_bytes);
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, 9);
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED ? 1 : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return give(context, reinterpret_cast<CUcontext>(&the_stream));
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return succeeds_if(context != nullptr && ++pushed_contexts > 0);
}
CUresult cuCtxPopCurrent(CUcontext* /*context*/) { return succeeds_if(pushed_contexts-- > 0); }

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return in_context([&] { return give(stream, reinterpret_cast<CUstream>(&the_stream)); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return in_stream(stream, [] { return succeeds_if(++waits > 0); });
}

CUresult cuMemAllocAsync(CUdeviceptr* block, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  return in_stream(stream, [&] {
    *block = reserve(bytes);
    if (*block != 0 && back(*block)) return CUDA_SUCCESS;
    if (*block != 0) release(*block);
    return CUDA_ERROR_OUT_OF_MEMORY;
  });
}
CUresult cuMemFreeAsync(CUdeviceptr block, CUstream stream) {
  return in_stream(stream, [&] {
    unback(block);
    release(block);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** block, std::size_t bytes, unsigned flags) {
  if (bytes != sizeof(int) || (flags & CU_MEMHOSTALLOC_DEVICEMAP) == 0)
    return CUDA_ERROR_NOT_SUPPORTED;
  return in_context([&] { return give<void*>(block, new int); });
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr* mapped, void* block, unsigned /*flags*/) {
  return in_context([&] {
    back_with(*mapped = reserve(sizeof(int)), block);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetAllocationGranularity(std::size_t* bytes, const CUmemAllocationProp* /*kind*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return give(bytes, page_bytes);
}
CUresult cuMemAddressReserve(CUdeviceptr* block, std::size_t bytes, std::size_t /*alignment*/,
                             CUdeviceptr /*hint*/, unsigned long long /*flags*/) {
  if (bytes % page_bytes != 0) return CUDA_ERROR_INVALID_VALUE;
  return in_context(
      [&] { return succeeds_if((*block = reserve(bytes)) != 0, CUDA_ERROR_OUT_OF_MEMORY); });
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* memory, std::size_t bytes,
                     const CUmemAllocationProp* /*kind*/, unsigned long long /*flags*/) {
  return succeeds_if((*memory = bytes) % page_bytes == 0);
}
CUresult cuMemMap(CUdeviceptr /*block*/, std::size_t bytes, std::size_t offset,
                  CUmemGenericAllocationHandle memory, unsigned long long /*flags*/) {
  return succeeds_if(bytes == memory && offset == 0);
}
CUresult cuMemRelease(CUmemGenericAllocationHandle /*memory*/) { return CUDA_SUCCESS; }
CUresult cuMemSetAccess(CUdeviceptr block, std::size_t /*bytes*/, const CUmemAccessDesc* /*access*/,
                        std::size_t /*count*/) {
  return in_context([&] { return succeeds_if(back(block), CUDA_ERROR_OUT_OF_MEMORY); });
}
CUresult cuMemUnmap(CUdeviceptr block, std::size_t /*bytes*/) {
  return in_context([&] {
    unback(block);
    return CUDA_SUCCESS;
  });
}
CUresult cuMemAddressFree(CUdeviceptr block, std::size_t /*bytes*/) {
  return in_context([&] {
    release(block);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return in_stream(stream, [&] { return copy(to_write(pointer(to), bytes), from, bytes); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return in_stream(stream, [&] { return copy(to, to_read(pointer(from), bytes), bytes); });
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream) {
  return in_stream(stream, [&] {
    if (void* found = to_write(pointer(to), bytes)) std::memset(found, value, bytes);
    return CUDA_SUCCESS;
  });
}

// The simulated NVRTC gives the source for a cubin.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&] {
    static auto& kernels = *new std::list<Kernel>;
    Kernel& loaded = kernels.emplace_back(load_kernel(static_cast<const char*>(image)));
    return loaded ? give(module, reinterpret_cast<CUmodule>(&loaded)) : CUDA_ERROR_INVALID_IMAGE;
  });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return std::strcmp(name, "run") == 0 ? give(function, reinterpret_cast<CUfunction>(module))
                                       : CUDA_ERROR_NOT_FOUND;
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z,
                        unsigned /*shared_bytes*/, CUstream stream, void** arguments,
                        void** /*extra*/) {
  if (blocks == 0 || threads == 0 || threads > 256 || grid_y * grid_z * block_y * block_z != 1)
    return CUDA_ERROR_INVALID_VALUE;
  return in_stream(stream, [&] {
    (*reinterpret_cast<Kernel*>(function))(arguments[0], blocks, threads);
    return CUDA_SUCCESS;
  });
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
