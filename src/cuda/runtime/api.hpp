// Every NVIDIA entry point, typed from NVIDIA's headers and found with dlopen when it is first
// needed. So a program that links the backend still starts where there is no driver.
#pragma once

#include <cstdint>

#include <cublas_v2.h>
#include <cuda.h>
#include <cusolverDn.h>
#include <nvrtc.h>

namespace leangrad::detail::gpu {

// clang-format off
#define LEANGRAD_DRIVER_ENTRIES(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) \
  X(cuDevicePrimaryCtxRetain) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxSynchronize) \
  X(cuStreamCreate) X(cuStreamSynchronize) X(cuStreamWaitEvent) X(cuEventCreate) X(cuEventRecord) \
  X(cuMemPoolCreate) X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo) \
  X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemHostAlloc) X(cuMemHostGetDevicePointer) \
  X(cuMemGetAllocationGranularity) X(cuMemAddressReserve) X(cuMemAddressFree) \
  X(cuMemCreate) X(cuMemRelease) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemsetD8Async) \
  X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel) \
  X(cuGraphCreate) X(cuGraphAddKernelNode) X(cuGraphInstantiateWithFlags) \
  X(cuGraphExecKernelNodeSetParams) X(cuGraphLaunch) X(cuGraphExecDestroy) X(cuGraphDestroy)

#define LEANGRAD_NVRTC_ENTRIES(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) \
  X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) \
  X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) \
  X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetPTXSize) X(nvrtcGetPTX)

#define LEANGRAD_CUBLAS_ENTRIES(X) \
  X(cublasCreate) X(cublasSetStream) X(cublasGetStatusString) X(cublasGemmStridedBatchedEx_64) \
  X(cublasStrsm_64) X(cublasDtrsm_64) X(cublasStrsmBatched_64) X(cublasDtrsmBatched_64) \
  X(cublasSgetrfBatched) X(cublasDgetrfBatched)

#define LEANGRAD_CUSOLVER_ENTRIES(X) \
  X(cusolverDnCreate) X(cusolverDnSetStream) X(cusolverDnCreateParams) \
  X(cusolverDnXpotrf_bufferSize) X(cusolverDnXpotrf) \
  X(cusolverDnSpotrfBatched) X(cusolverDnDpotrfBatched) \
  X(cusolverDnXgetrf_bufferSize) X(cusolverDnXgetrf) \
  X(cusolverDnXgeqrf_bufferSize) X(cusolverDnXgeqrf) \
  X(cusolverDnDorgqr_bufferSize) X(cusolverDnDorgqr) \
  X(cusolverDnXsyevd_bufferSize) X(cusolverDnXsyevd) \
  X(cusolverDnDgesvd_bufferSize) X(cusolverDnDgesvd) X(cusolverDnCreateGesvdjInfo) \
  X(cusolverDnDgesvdjBatched_bufferSize) X(cusolverDnDgesvdjBatched)
// clang-format on

// The headers define many of these names as others with a version, here and wherever they are used.
#define LEANGRAD_DECLARE_ENTRY(entry) decltype(&::entry) entry;  // NOLINT(*-macro-parentheses)

template <class... Parameters>
auto with_batch(cusolverStatus_t (*)(Parameters...))
    -> cusolverStatus_t (*)(Parameters..., std::int64_t);

/// A routine that also takes the size of a batch.
template <class Routine>
using WithBatch = decltype(with_batch(Routine()));

struct Driver {
  LEANGRAD_DRIVER_ENTRIES(LEANGRAD_DECLARE_ENTRY)
};
struct Nvrtc {
  LEANGRAD_NVRTC_ENTRIES(LEANGRAD_DECLARE_ENTRY)
};
struct Cublas {
  LEANGRAD_CUBLAS_ENTRIES(LEANGRAD_DECLARE_ENTRY)
};
struct Cusolver {
  LEANGRAD_CUSOLVER_ENTRIES(LEANGRAD_DECLARE_ENTRY)
  // These came with CUDA 12.6, and are null before it.
  WithBatch<decltype(&::cusolverDnXsyevd_bufferSize)> cusolverDnXsyevBatched_bufferSize;
  WithBatch<decltype(&::cusolverDnXsyevd)> cusolverDnXsyevBatched;
};

// Each throws DeviceError if its library is missing or too old.
const Driver& driver(const char* operation);
const Nvrtc& nvrtc(const char* operation);
const Cublas& cublas(const char* operation);
const Cusolver& cusolver(const char* operation);

// Unless a call succeeded, these throw OutOfMemory or DeviceError.
void check(const char* operation, CUresult result);
void check(const char* operation, nvrtcResult result);
void check(const char* operation, cublasStatus_t status);
void check(const char* operation, cusolverStatus_t status);

}  // namespace leangrad::detail::gpu
