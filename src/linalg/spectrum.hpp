// What the rules for eigenvalues and singular values share.
//
// Equal values have no smooth vectors, but the space of those is smooth. So these rules take A as
// U M V^T, where the *middle* M is symmetric. It is diagonal at the point itself, but a change of A
// fills in the block of each tie, and does not turn the vectors within it. A pullback that reads M,
// and not the values, then has the right derivatives of its own.
#pragma once

#include <cstdint>

#include "leangrad/linalg/svd.hpp"

namespace leangrad::detail {

/// The values in every row, which is how a rule gives M. On a tape it stands for M itself.
Tensor middle_of(const Tensor& values);

/// The untracked values of such a tensor, as a row.
Tensor values_in(const Tensor& middle);

enum class Sylvester : std::int8_t {
  difference = -1,  // X M - M X = C
  right = 0,        // X M = C
  sum = 1,          // X M + M X = C
};

/// What that equation divides each element by, given a row of values.
Tensor divisors_of(Sylvester equation, const Tensor& values);

/// Its solution `mul0(c, weights)`. Each weight is one over its divisor, or 0 to leave it out.
Tensor solve_sylvester(Sylvester equation, const Tensor& middle, const Tensor& c,
                       const Tensor& weights);

/// The share of a matrix's size within which two values are tied.
double tie_share(DType dtype);

/// A difference that is this share of its terms keeps about seven digits in f64, and two in f32.
double close_share(DType dtype);

/// The share of its terms within which a difference is only rounding.
double rounding_share(DType dtype);

/// A cheap test, which is false only if no two of these values are close and, for singular values,
/// none is close to zero.
bool may_be_close(const Tensor& middle, bool singular);

/// For each pair of eigenvalues, the size of the part of the matrix whose rounding they have.
Tensor sizes_for_pairs(const Tensor& values, const Tensor& vectors);

/// Numbers without a pattern, of the size of the root of the dtype's epsilon.
Tensor slight_noise(const Tensor& like, std::int64_t rows, std::int64_t columns);

/// A skew matrix of such numbers on the pairs that are tied, so that `V + V turn` is as orthogonal.
///
/// In a basis as plain as the identity's, a loss can depend on a tie and yet give it cotangents of
/// zero, as an entry off the diagonal of V log(w) V^T does. In a turned basis it cannot.
Tensor slight_turn(const Tensor& is_tied, const Tensor& like);

/// Whether a loss or a pullback may read the vectors of `a` on a tape, so that ties must be turned.
bool must_turn_ties(const Tensor& a, bool gives_vectors);

/// The untracked lengths of the columns, as a row.
Tensor column_lengths(const Tensor& x);

/// A row of zeros, whose derivatives are NaN in the matrices that are `in_doubt`.
Tensor without_derivative(const Tensor& middle, const Tensor& in_doubt);

/// The same cotangent, but that the columns that are tied and zero have NaN for their derivatives.
/// jvp() transposes a pullback at zero, where no test can see how a tie is used.
Tensor without_tangents(const Tensor& cotangent, const Tensor& is_tied);

/// How a loss uses each value and vector.
struct SpectralCotangents {
  Tensor lengths;  // Of the cotangents of the vectors, as an untracked row.
  Tensor values;   // A row. It may be undefined.
  Tensor middle;   // It may be undefined.
};

struct OverGaps {
  Tensor quotient;
  Tensor is_lost;  // For each matrix, whether it has no gradient. Undefined if all have.
};

/// The skew `numerators` over the differences or the sums of the values. For differences it adds
/// the cotangents of the values and of the middle. `sizes` is undefined unless may_be_close().
///
/// A tie is left out if the loss uses only its values, or only its vectors and the numerator is
/// rounding. Any other use is lost, as is a close pair whose numerator has cancelled.
OverGaps over_gaps(Sylvester equation, const Tensor& middle, const Tensor& numerators,
                   const SpectralCotangents& cotangents, const Tensor& sizes);

/// `gradient`, with NaN for each matrix that `is_lost`.
Tensor unless_lost(Tensor gradient, const Tensor& is_lost);

/// The untracked SVD of matrices that are not wide. Each distinct one is factored once.
SvdFactors factor_svd(const char* name, const Tensor& a, bool full_matrices = false);

/// `pinv(a) b` without the pseudoinverse, or that itself if `b` is undefined.
Tensor pseudoinverse_times(const char* name, const Tensor& a, const Tensor& b,
                           const PinvOptions& options);

}  // namespace leangrad::detail
