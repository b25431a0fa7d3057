/// @file
/// Products of vectors, traces and distances.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Which distance cdist() measures.
struct DistanceOptions {
  double p = 2;  ///< The order of the norm, from 0 to infinity.
};

/// The inner product of two vectors, as a tensor of rank 0.
/// @throws ShapeError Unless both have rank 1 and the same length.
Tensor dot(const Tensor& a, const Tensor& b);

/// The matrix of products `a[i] b[j]` of two vectors.
/// @throws ShapeError Unless both have rank 1.
Tensor outer(const Tensor& a, const Tensor& b);

/// The sum of the main diagonal of each matrix of `[..., m, n]`, in the shape `[...]`.
/// @throws ShapeError If the rank is below 2.
Tensor trace(const Tensor& a);

/// The distance from each row of `x` to each row of `y`.
///
/// It takes differences, so it is accurate for close points, but it never stores them. A distance
/// of zero has gradient zero.
/// @param x `p` points with `m` coordinates, `[..., p, m]`.
/// @param y `r` points, `[..., r, m]`. The batch axes broadcast.
/// @param options The order of the norm. By default the distance is Euclidean.
/// @return `[..., p, r]`, in f64 if both are integers.
/// @throws ShapeError If the shapes are not of that form.
/// @throws DomainError If the order is negative or NaN.
Tensor cdist(const Tensor& x, const Tensor& y, const DistanceOptions& options = {});

}  // namespace leangrad
