// One thread's stream on one GPU, with its flags, its staging buffer and its library handles.
#pragma once

#include <cstddef>
#include <vector>

#include "cuda/runtime/gpu.hpp"
#include "cuda/runtime/held_launches.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail::gpu {

/// It is never destroyed, since blocks are freed on it. When its thread ends, another takes it.
class Stream {
 public:
  /// The GPU's context must be current, here and for every member that takes an operation.
  static Stream& of_this_thread(const char* operation, Gpu& gpu);
  /// It is null if this thread has given that GPU no work.
  static Stream* find(const Gpu& gpu) noexcept;

  /// An `int` that a kernel sets if a check fails. It is written only then, and straight to the
  /// host's memory, so any wait brings it.
  struct Flag {
    volatile int* on_host;
    CUdeviceptr on_device;
    bool is_in_use = false;  // Whether a kernel has been given it since the last wait.
  };

  /// Waits, unless there is nothing to wait for, and says whether the checks passed.
  bool read(const char* operation, Flag& flag);

  /// `from` may change as soon as it returns. Only a copy that cannot be staged waits.
  void upload(const char* operation, const void* from, CUdeviceptr to, std::size_t bytes);
  void download(const char* operation, CUdeviceptr from, void* to, std::size_t bytes);
  /// The same, but `to` may get its elements as late as the next wait.
  void start_download(const char* operation, CUdeviceptr from, const View& to);

  void wait(const char* operation);

  /// Any thread may ask. What is given to it comes after all the launches so far, held or not.
  CUstream handle() noexcept { return held.flush(); }

  const Gpu& gpu;
  HeldLaunches held;
  bool may_hold = false;  // While a plan runs, and no library is in use.
  Flag prompt_flag = {}, deferred_flag = {};

  // Each is made when it is first used.
  cublasHandle_t blas = nullptr;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnParams_t solver_params = nullptr;
  gesvdjInfo_t jacobi_params = nullptr;

 private:
  friend class StreamList;

  struct Download {
    const std::byte* staged;
    Tensor to;
  };

  Stream(const char* operation, const Gpu& owner);
  std::byte* stage(const char* operation, std::size_t bytes);

  // A copy to or from pageable memory would hold up the host, so small ones go through here.
  std::byte* staging_ = nullptr;
  std::size_t staged_bytes_ = 0;
  std::vector<Download> downloads_;
  Stream* next_ = nullptr;
};

}  // namespace leangrad::detail::gpu
