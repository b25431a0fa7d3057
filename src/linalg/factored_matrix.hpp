// The one mechanism under every solve.
#pragma once

#include <cstdint>

#include "kernel/primitive.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// How a factor stands for a matrix.
struct Form {
  enum class Kind : std::uint8_t { triangular, cholesky, lu };
  Kind kind;
  bool upper = false;
  bool unit_diagonal = false;
};

/// A matrix that is held as its factor.
///
/// `elements` are those of the factor, but on a tape they stand for the matrix itself: their
/// cotangent is the gradient for the matrix. So the adjoint of a solve is another solve, at every
/// order, and the matrix's own storage is never kept.
struct FactoredMatrix {
  Form form;
  Tensor elements;
  Tensor permutation = {};  // For LU.

  /// The matrix `a`, given its untracked LU factors.
  static FactoredMatrix of_matrix(const char* name, const Tensor& a, const Tensor& lu,
                                  const Tensor& permutation);

  /// The matrix that a factor implies. Its gradient goes on to the factor.
  static FactoredMatrix of_factor(const char* name, Form form, const Tensor& factor,
                                  const Tensor& permutation = {});

  /// `A^-1 B`, or `A^-T B`. The batches broadcast, and nothing is checked.
  Tensor solve(const char* name, const Tensor& b, bool transposed = false,
               Zeros zeros = Zeros::ordinary) const;
};

/// The shape of `A^-1 B`.
Shape solution_shape(const char* name, const Tensor& a, const Tensor& b);

/// A triangle of a square matrix.
inline FactoredMatrix triangle(const Tensor& a, bool upper, bool unit_diagonal = false) {
  return FactoredMatrix::of_factor("solve_triangular",
                                   {Form::Kind::triangular, upper, unit_diagonal}, a);
}

}  // namespace leangrad::detail
