// All that a device must do. Every tensor that crosses this interface is untracked.
#pragma once

#include <cstdint>
#include <span>

#include "kernel/program.hpp"
#include "kernel/special/substitution.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

/// More terms than this would lose digits if they were added up in f32.
inline constexpr std::int64_t most_single_terms = 128;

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

  /// Where its operands are. If it has only numbers to check, the CPU does that.
  Device device() const {
    if (!outputs.empty()) return outputs[0]->device;
    for (const Argument& input : inputs) {
      if (input.view != nullptr) return input.view->device;
    }
    return cpu();
  }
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

/// What factoring leaves in the matrices, and in the extra array.
enum class Factorisation : std::uint8_t {
  cholesky,  // L, from the lower triangle.
  lu,        // L and U, packed; the row of the input that each row came from.
  qr,        // Q, given at least as many rows as columns; R.
  eigh,      // The eigenvectors, from the lower triangle; the eigenvalues.
};

/// What zero times an infinity or NaN is, in the terms of a product or a solve.
enum class Zeros : std::uint8_t {
  ordinary,   // NaN.
  absorbing,  // Zero, as in mul0. A backend takes its ordinary route, and redoes what came out NaN.
};

/// A triangle of a factor, as it is stored, and how to read it.
struct Triangle {
  bool upper;
  bool transposed;
  bool unit_diagonal;
};

inline TriangleWalk walk_of(const Triangle& triangle, const View& factor) {
  const std::int64_t last = factor.shape[-1] - 1;
  const std::int64_t down = factor.strides[triangle.transposed ? -1 : -2];
  const std::int64_t across = factor.strides[triangle.transposed ? -2 : -1];
  if (triangle.upper == triangle.transposed) return {0, down, across, 0, 1, triangle.unit_diagonal};
  return {last * (down + across), -down, -across, last, -1, triangle.unit_diagonal};
}

/// Substitutions with some triangles in turn. A permutation reorders the rows before them, or else
/// is undone after them.
struct Solve {
  const View& factor;
  std::span<const Triangle> triangles;
  const View* permutation;
  bool permutes_result;
  Zeros zeros = Zeros::ordinary;
};

enum class Noise : std::uint8_t { uniform, normal };

enum class Sampler : std::uint8_t;

/// Names the random numbers of one call.
struct RandomStream {
  std::uint64_t seed = 0;
  std::uint64_t call = 0;
  int argument = -1;  // If it is not negative, the call counts from that generator of a script.
};

class ScalarCompiler;

class Backend {
 public:
  /// Runs a program of primitives over a non-empty space, and says whether its checks passed.
  virtual bool pointwise(const Launch& launch) const = 0;

  /// Writes the matrix products of `a` and `b` to the contiguous `out`. All three are non-empty and
  /// have one rank. Batch axes broadcast; where that of `out` has size 1, products are summed. Each
  /// matrix has one stride of 1 and another that is positive.
  virtual void matmul(const View& a, const View& b, const View& out, Zeros zeros) const = 0;

  /// Factors a non-empty batch in place. All three arrays are contiguous. `info` gets 0 for each
  /// matrix, or else one more than the index of its first bad pivot.
  virtual void factor(Factorisation kind, const View& matrices, const View& extra,
                      const View& info) const = 0;

  /// Writes solutions to the non-empty, contiguous `x`. The batches broadcast to that of `x`.
  virtual void solve(const Solve& solve, const View& b, const View& x) const = 0;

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

  /// Copies integers that are not negative between two contiguous arrays. One is i64, and the
  /// other has a row of bytes for each, the lowest first.
  virtual void recode(const View& from, const View& to) const = 0;

  /// Fills a contiguous array. Element i depends only on the stream and on i.
  virtual void random(Noise noise, RandomStream stream, const View& out) const = 0;

  /// The same for f64 parameters that broadcast to `out`. Element i has a substream to itself, and
  /// is NaN if its parameters are invalid.
  virtual void sample(Sampler sampler, RandomStream stream, const View& a, const View& b,
                      const View& out) const = 0;

  /// Replaces each of the contiguous `shares` in [0, 1] by the first position at which a row of
  /// running totals exceeds that share of its last. Both are f64, and the batch of rows broadcasts.
  virtual void search(const View& totals, const View& shares) const = 0;

  /// It is null if the device runs no scalar code.
  virtual std::unique_ptr<ScalarCompiler> scalar_compiler() const;

 protected:
  ~Backend() = default;
};

/// What operations call. While compile() records, it records.
const Backend& backend_for(Device device);

// The folder of each name defines these two.
const Backend& cpu_backend();
const Backend& cuda_backend();

/// The backend that does the work.
inline const Backend& device_backend(Device device) {
  return device == cpu() ? cpu_backend() : cuda_backend();
}

}  // namespace leangrad::detail
