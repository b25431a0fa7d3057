// Gives one operation's work to a GPU.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "cuda/device/kernels.hpp"
#include "cuda/runtime/nvrtc.hpp"
#include "cuda/runtime/stream.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail::gpu {

inline constexpr Index threads_per_block = 256;

/// It uses the calling thread's stream. Scratch may be freed as soon as the work on it is given,
/// since whatever takes its place comes later in that stream.
class Queue {
 public:
  Queue(const char* name, Device device, Checks checks = Checks::prompt)
      : operation(name),
        gpu(Gpu::of(name, device)),
        current(gpu),
        stream(Stream::of_this_thread(name, gpu)),
        flag(checks == Checks::prompt ? stream.prompt_flag : stream.deferred_flag) {
    check(current.result());
  }

  template <class Status>
  void check(Status status) const {
    gpu::check(operation, status);
  }

  /// From memory, or else from disk, or else compiled.
  CUfunction kernel_for(const std::string& source) const;

  void launch(CUfunction kernel, Index blocks, Index threads,
              std::span<const std::byte> arguments) const;

  /// Calls a kernel that is written by hand for each index below `count`.
  template <class Kernel>
  void for_each(Index count, const Kernel& kernel) const {
    static const auto* const source = new std::string(source_of_written(Kernel::name));
    constexpr Index most_blocks = Index{1} << 20;
    const ForEach<Kernel> arguments{kernel, count};
    if (count == 0) return;
    launch(kernel_for(*source), std::min(divide_up(count, threads_per_block), most_blocks),
           threads_per_block, std::as_bytes(std::span(&arguments, 1)));
  }

  /// Each operand that another thread may have used must be announced before the work on it.
  void will_read(const View& array) const;
  void will_write(const View& array) const;

  /// The `int` that a kernel sets if a check fails.
  CUdeviceptr failure_flag() const { return flag.on_device; }

  /// Zeros a contiguous array.
  void clear(const View& array) const;

  /// Gives the cached blocks back to the driver.
  void make_room() const;

  /// Counted room for `count` objects.
  template <class T>
  class Scratch {
   public:
    Scratch(const Queue& queue, Index count)
        : bytes_(allocate(queue.operation, count * Index{sizeof(T)}, boolean, queue.gpu.device)) {}
    T* data() const { return reinterpret_cast<T*>(view().data); }
    const View& view() const { return *Access::view(bytes_); }

   private:
    Tensor bytes_;
  };

  template <class T>
  Scratch<T> scratch(Index count) const {
    return {*this, count};
  }

  const char* const operation;
  Gpu& gpu;
  const CurrentContext current;
  Stream& stream;
  Stream::Flag& flag;

 private:
  template <class Call>
  void with_room(Call call) const;
};

inline CUdeviceptr address_of(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

inline Array array_of(const View& view) {
  return {view.data, static_cast<Array::Type>(view.dtype)};
}

template <class T>
T* elements_of(const View& view) {
  return reinterpret_cast<T*>(view.data);
}

}  // namespace leangrad::detail::gpu
