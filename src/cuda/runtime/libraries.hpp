// What the calls of cuBLAS and cuSOLVER share. Both take matrices in column-major order.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/runtime/queue.hpp"

namespace leangrad::detail::gpu {

/// Several batched routines put the batch on an axis of their grid that has only 16 bits.
inline constexpr Index most_in_batch = 65535;

/// A queue with the handles of its stream. While it lives no launch is held, lest a library's
/// kernel overtake one.
class LibraryQueue : public Queue {
 public:
  LibraryQueue(const char* name, Device device)
      : Queue(name, device), could_hold_(std::exchange(stream.may_hold, false)) {
    stream.held.flush();
  }
  ~LibraryQueue() { stream.may_hold = could_hold_; }

  cublasHandle_t blas() const;
  cusolverDnHandle_t solver() const;
  cusolverDnParams_t solver_params() const;
  gesvdjInfo_t jacobi_params() const;

  /// The addresses of `count` members of a batch, from number `first` on.
  Scratch<char*> addresses(const View& array, Space<1> members, Index first, Index count) const;

 private:
  bool could_hold_;
};

/// The room that one of cuSOLVER's 64-bit routines asks for.
struct Workspace {
  /// `ask(on_device, on_host)` calls its bufferSize.
  template <class Ask>
  Workspace(const Queue& queue, Ask ask) {
    queue.check(ask(&device_bytes, &host_bytes));
    device.emplace(queue, static_cast<Index>(device_bytes));
    host.resize(host_bytes);
  }

  std::size_t device_bytes = 0, host_bytes = 0;
  std::optional<Queue::Scratch<char>> device;
  std::vector<std::byte> host;
};

/// How the last two axes of a view lie in memory.
struct Stored {
  bool is_row_major;  // If so, the libraries see its transpose.
  Index leading;      // At least the length of what is contiguous.
};

/// Nothing, if the libraries cannot read it as it is.
std::optional<Stored> storage_of(const View& matrices);

/// `matrices`, or a copy of the distinct ones that the libraries can read.
Tensor readable_matrices(const char* operation, const View& matrices);

inline cudaDataType data_type_of(DType dtype) { return dtype == f32 ? CUDA_R_32F : CUDA_R_64F; }

/// A size for a routine that takes an `int`. Throws ShapeError if it does not fit.
int as_int(const char* operation, Index size);

}  // namespace leangrad::detail::gpu
