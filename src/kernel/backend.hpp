// All that a device must do. Every tensor that crosses this interface is untracked.
#pragma once

#include <cstdint>
#include <span>

#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

/// One run of a pointwise program over every index of `space`.
///
/// Operands are broadcast over the space and converted to or from `dtype`. An output with fewer
/// elements than the space must be contiguous, and gets sums. The only output may be an input too.
struct Launch {
  const char* operation;
  const Program* program;
  DType dtype;
  const Shape& space;
  std::int64_t numel;
  std::span<const Argument> inputs;
  std::span<const View* const> outputs;
};

enum class Noise : std::uint8_t { uniform, normal };

/// Names the random numbers of one call.
struct RandomStream {
  std::uint64_t seed;
  std::uint64_t call;
};

class Backend {
 public:
  /// Runs a program of primitives over a non-empty space, and says whether its checks passed.
  virtual bool pointwise(const Launch& launch) const = 0;

  /// Writes the matrix products of `a` and `b` to the contiguous `out`. All three are non-empty and
  /// have one rank. Batch axes broadcast; where that of `out` has size 1, products are summed. Each
  /// matrix has one stride of 1 and another that is positive.
  virtual void matmul(const View& a, const View& b, const View& out) const = 0;

  /// Fills a contiguous array. Element i depends only on the stream and on i.
  virtual void random(Noise noise, RandomStream stream, const View& out) const = 0;

 protected:
  ~Backend() = default;
};

/// The backend that serves a device. The cpu folder defines it.
const Backend& backend_for(Device device);

}  // namespace leangrad::detail
