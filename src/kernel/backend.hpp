// All that a device must do. Every tensor that crosses this interface is untracked.
#pragma once

#include <cstdint>
#include <span>

#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

/// How the elements that fall on one element of an output are combined.
enum class Fold : std::uint8_t { sum, product, minimum, maximum };

/// One run of a pointwise program over every index of `space`.
///
/// Operands are broadcast over the space and converted to or from `dtype`. An output with fewer
/// elements than the space must be contiguous, and gets folds. The only output may be an input too.
struct Launch {
  const char* operation;
  const Program* program;
  DType dtype;
  const Shape& space;
  std::int64_t numel;
  std::span<const Argument> inputs;
  std::span<const View* const> outputs;
  Fold fold = Fold::sum;  // A program with checks can only sum.
};

/// A running combination along one axis, from its start or else from its end.
struct Scan {
  enum class Kind : std::uint8_t {
    sum,
    product,
    log_sum_exp,
    linear,  // y[t] = x[t] + mul0(link, y[previous t]), with one link between each two neighbours.
  };
  Kind kind;
  int axis;
  bool reversed = false;
};

/// A stable order along one axis.
struct Ordering {
  int axis;
  bool descending;
  bool nan_first;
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

  // In the next four, the arrays are non-empty and differ in shape only along the axis, and `out`
  // is contiguous. Indices are i64, and in range.

  /// `links` matters only to a linear scan.
  virtual void scan(const Scan& scan, const View& x, const View& links, const View& out) const = 0;

  /// Writes the positions of the first elements in the order, as many as `out` has room for.
  virtual void order(const Ordering& ordering, const View& x, const View& out) const = 0;

  /// out[t] = x[index[t]]
  virtual void gather(int axis, const View& x, const View& index, const View& out) const = 0;

  /// out[index[t]] += x[t]
  virtual void scatter_add(int axis, const View& x, const View& index, const View& out) const = 0;

  /// Fills a contiguous array. Element i depends only on the stream and on i.
  virtual void random(Noise noise, RandomStream stream, const View& out) const = 0;

 protected:
  ~Backend() = default;
};

/// The backend that serves a device. The cpu folder defines it.
const Backend& backend_for(Device device);

}  // namespace leangrad::detail
