// The driver's entry points. SIMULATED_GPUS sets how many of the devices below there are.
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <cuda.h>

#include "cuda/simulator/images.hpp"
#include "cuda/simulator/kernels.hpp"
#include "cuda/simulator/memory.hpp"
#include "cuda/simulator/streams.hpp"

namespace {

using namespace simulator;

constexpr std::size_t page_bytes = std::size_t{2} << 20U;

// The third is newer than any that NVRTC knows, and the fourth is older. A context is one of these.
constinit std::array architectures = {90, 90, 130, 52};

struct Module {
  int device;
  Kernel kernel;
};

struct Event {
  int device;
  Clock clock = {};
};

struct Pool {
  int device;
};

// A launch, with its own copy of the arguments.
struct Launch {
  Module* module;
  unsigned blocks, threads;
  std::vector<std::byte> arguments;
};

// Only chains are simulated. A node's handle is its position, from 1 on.
struct Graph {
  int device;
  std::vector<Launch> chain = {};
};

// None of these is ever destroyed.
auto& modules = *new std::list<Module>;
auto& events = *new std::list<Event>;
auto& pools = *new std::list<Pool>;
auto& pinned_blocks = *new std::list<std::vector<std::byte>>;
auto& figures = *new std::map<std::string, long, std::less<>>;

int simulated_gpus() {
  const char* given = std::getenv("SIMULATED_GPUS");
  return given != nullptr ? std::atoi(given) : static_cast<int>(architectures.size());
}

template <class Work>
CUresult in_context(Work work) {
  if (current_device() == no_device) return CUDA_ERROR_INVALID_CONTEXT;
  const std::lock_guard lock(machine());
  const CUresult result = work();
  return take_fault() ? CUDA_ERROR_ILLEGAL_ADDRESS : result;
}

template <class Work>
CUresult in_stream(CUstream handle, Work work) {
  return in_context([&] {
    Stream* stream = stream_of(handle);
    if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    begin_work(*stream);
    return work(*stream);
  });
}

template <class Object, class Handle>
Object& in_this_context(Handle handle, const char* what) {
  Object& object = *reinterpret_cast<Object*>(handle);
  if (object.device != current_device())
    fault(what + std::string(" is not of the current context"));
  return object;
}

CUresult succeeds_if(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  return holds ? CUDA_SUCCESS : otherwise;
}

template <class T>
CUresult give(T* result, T value) {
  *result = value;
  return CUDA_SUCCESS;
}

template <class Handle, class Object>
CUresult give_handle(Handle* result, Object& object) {
  return give(result, reinterpret_cast<Handle>(&object));
}

CUresult counted(const char* figure) { return succeeds_if(++figures[figure] > 0); }

void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

// The size of the pinned block from this address on, or 0.
std::size_t pinned_bytes_at(const void* address) {
  for (const std::vector<std::byte>& block : pinned_blocks) {
    const std::size_t offset =
        std::bit_cast<std::uintptr_t>(address) - std::bit_cast<std::uintptr_t>(block.data());
    if (offset < block.size()) return block.size() - offset;
  }
  return 0;
}

std::string_view bytes_at(const void* address, std::size_t bytes) {
  return {static_cast<const char*>(address), bytes};
}

std::optional<Launch> launch_of(const CUDA_KERNEL_NODE_PARAMS& node) {
  if (node.gridDimX == 0 || node.blockDimX == 0 || node.blockDimX > 256 ||
      node.gridDimY * node.gridDimZ * node.blockDimY * node.blockDimZ != 1)
    return std::nullopt;
  auto& module = in_this_context<Module>(node.func, "a kernel");
  const auto* first = static_cast<const std::byte*>(node.kernelParams[0]);
  return Launch{
      &module, node.gridDimX, node.blockDimX, {first, first + module.kernel.argument_bytes}};
}

CUresult submit(CUstream handle, std::span<const Launch> launches) {
  return in_stream(handle, [&](Stream& stream) {
    for (const auto& [module, blocks, threads, arguments] : launches) {
      begin_work(stream);
      module->kernel.run(arguments.data(), blocks, threads);
      counted("launches");
    }
    return counted("submissions");
  });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

/// Only the simulator has this. It gives the count of `waits` by the host, `launches` of
/// kernels, `submissions` of a kernel or a graph, `graphs`, `events` that streams have waited for,
/// `streams` or `allocations`; or else the last `release threshold`.
long simulated_figure(const char* name) {
  const std::lock_guard lock(machine());
  return figures[name];
}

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
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return give(value, architectures.at(device) / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    return give(value, architectures.at(device) % 10);
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED ? 1 : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give_handle(context, architectures.at(device));
}
CUresult cuCtxPushCurrent(CUcontext context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  push_device(static_cast<int>(reinterpret_cast<int*>(context) - architectures.data()));
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* /*context*/) { return succeeds_if(pop_device()); }
CUresult cuCtxSynchronize() {
  return in_context([] {
    finish_all();
    return counted("waits");
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return in_context([&] {
    give_handle(stream, new_stream());
    return counted("streams");
  });
}
CUresult cuStreamSynchronize(CUstream handle) {
  return in_stream(handle, [](Stream& stream) {
    finish(stream);
    return counted("waits");
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return in_context(
      [&] { return give_handle(event, events.emplace_back(Event{current_device()})); });
}
CUresult cuEventRecord(CUevent event, CUstream handle) {
  return in_stream(handle, [&](Stream& stream) {
    return give(&in_this_context<Event>(event, "an event").clock, stream.clock);
  });
}
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned /*flags*/) {
  return in_stream(handle, [&](Stream& stream) {
    merge(stream.clock, reinterpret_cast<Event*>(event)->clock);
    return counted("events");
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return in_context(
      [&] { return give_handle(pool, pools.emplace_back(Pool{properties->location.id})); });
}
CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute attribute, void* value) {
  if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return CUDA_ERROR_NOT_SUPPORTED;
  return in_context(
      [&] { return give(&figures["release threshold"], *static_cast<long*>(value)); });
}
CUresult cuMemPoolTrimTo(CUmemoryPool /*pool*/, std::size_t /*kept*/) { return CUDA_SUCCESS; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* block, std::size_t bytes, CUmemoryPool pool,
                                 CUstream handle) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  return in_stream(handle, [&](Stream& /*stream*/) {
    in_this_context<Pool>(pool, "a pool");
    *block = reserve(bytes);
    if (*block != 0 && back(*block, Order::in_stream)) return counted("allocations");
    if (*block != 0) release(*block);
    return CUDA_ERROR_OUT_OF_MEMORY;
  });
}
CUresult cuMemFreeAsync(CUdeviceptr block, CUstream handle) {
  return in_stream(handle, [&](Stream& /*stream*/) {
    unback(block, Order::in_stream);
    release(block);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** block, std::size_t bytes, unsigned flags) {
  if ((flags & CU_MEMHOSTALLOC_DEVICEMAP) == 0) return CUDA_ERROR_NOT_SUPPORTED;
  return in_context([&] {
    return give<void*>(block, pinned_blocks.emplace_back(bytes, std::byte{0xFF}).data());
  });
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr* mapped, void* block, unsigned /*flags*/) {
  return in_context([&] {
    back_with(*mapped = reserve(pinned_bytes_at(block)), block);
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
  return in_context(
      [&] { return succeeds_if(back(block, Order::at_once), CUDA_ERROR_OUT_OF_MEMORY); });
}
CUresult cuMemUnmap(CUdeviceptr block, std::size_t /*bytes*/) {
  return in_context([&] {
    unback(block, Order::at_once);
    return CUDA_SUCCESS;
  });
}
CUresult cuMemAddressFree(CUdeviceptr block, std::size_t /*bytes*/) {
  return in_context([&] {
    release(block);
    return CUDA_SUCCESS;
  });
}

// A copy touches pinned memory at some time before the host's next wait, and pageable memory at
// once.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream handle) {
  return in_stream(handle, [&](Stream& stream) {
    if (void* found = to_write(pointer(to), bytes)) std::memcpy(found, from, bytes);
    if (pinned_bytes_at(from) == 0) return CUDA_SUCCESS;
    stream.endings.emplace_back([from, sent = std::string(bytes_at(from, bytes))] {
      if (bytes_at(from, sent.size()) != sent) fault("the source of a copy has changed under it");
    });
    return succeeds_if(bytes <= pinned_bytes_at(from));
  });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream handle) {
  return in_stream(handle, [&](Stream& stream) {
    const void* found = to_read(pointer(from), bytes);
    if (found == nullptr) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (pinned_bytes_at(to) == 0) return succeeds_if(std::memcpy(to, found, bytes) == to);
    if (bytes > pinned_bytes_at(to)) return CUDA_ERROR_INVALID_VALUE;
    stream.endings.emplace_back([to, sent = std::string(bytes_at(found, bytes))] {
      std::memcpy(to, sent.data(), sent.size());
    });
    return CUDA_SUCCESS;
  });
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream handle) {
  return in_stream(handle, [&](Stream& /*stream*/) {
    if (void* found = to_write(pointer(to), bytes)) std::memset(found, value, bytes);
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* bytes) {
  return in_context([&] {
    const Image image = Image::read(static_cast<const char*>(bytes));
    if (!image.runs_on(architectures.at(current_device()))) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    Module& loaded = modules.emplace_back(Module{current_device(), load_kernel(image.source)});
    return loaded.kernel.run ? give_handle(module, loaded) : CUDA_ERROR_INVALID_IMAGE;
  });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return std::strcmp(name, "run") == 0 ? give(function, reinterpret_cast<CUfunction>(module))
                                       : CUDA_ERROR_NOT_FOUND;
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z,
                        unsigned /*shared_bytes*/, CUstream handle, void** arguments,
                        void** /*extra*/) {
  CUDA_KERNEL_NODE_PARAMS node = {};
  std::tie(node.func, node.kernelParams) = std::tie(function, arguments);
  std::tie(node.gridDimX, node.gridDimY, node.gridDimZ) = std::tie(blocks, grid_y, grid_z);
  std::tie(node.blockDimX, node.blockDimY, node.blockDimZ) = std::tie(threads, block_y, block_z);
  return in_stream(handle, [&](Stream& /*stream*/) {
    const std::optional<Launch> launch = launch_of(node);
    return launch ? submit(handle, {&*launch, 1}) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return give_handle(graph, *new Graph{current_device()});
}
CUresult cuGraphAddKernelNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* earlier,
                              std::size_t count, const CUDA_KERNEL_NODE_PARAMS* node) {
  return in_context([&] {
    std::vector<Launch>& chain = in_this_context<Graph>(graph, "a graph").chain;
    const std::size_t follows = count == 0 ? 0 : std::bit_cast<std::size_t>(earlier[0]);
    if (count > 1 || follows != chain.size()) return CUDA_ERROR_NOT_SUPPORTED;
    const std::optional<Launch> launch = launch_of(*node);
    if (!launch) return CUDA_ERROR_INVALID_VALUE;
    chain.push_back(*launch);
    return give(added, std::bit_cast<CUgraphNode>(chain.size()));
  });
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return in_context([&] {
    give_handle(executable, *new Graph(in_this_context<Graph>(graph, "a graph")));
    return counted("graphs");
  });
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode changed,
                                        const CUDA_KERNEL_NODE_PARAMS* node) {
  return in_context([&] {
    const std::optional<Launch> launch = launch_of(*node);
    if (!launch) return CUDA_ERROR_INVALID_VALUE;
    in_this_context<Graph>(executable, "a graph")
        .chain.at(std::bit_cast<std::size_t>(changed) - 1) = *launch;
    return CUDA_SUCCESS;
  });
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return in_context(
      [&] { return submit(handle, in_this_context<Graph>(executable, "a graph").chain); });
}
CUresult cuGraphDestroy(CUgraph graph) {
  delete reinterpret_cast<Graph*>(graph);
  return CUDA_SUCCESS;
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return cuGraphDestroy(reinterpret_cast<CUgraph>(executable));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
