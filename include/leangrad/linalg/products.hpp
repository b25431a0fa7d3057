/// @file
/// Products of vectors, traces and distances.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Which distance cdist() measures.
struct DistanceOptions {
  double p = 2;  ///< The order of the norm, from 0 to infinity.
};

/// The inner product of two vectors of one length.
Tensor dot(const Tensor& a, const Tensor& b);

/// The matrix of products `a[i] b[j]` of two vectors.
Tensor outer(const Tensor& a, const Tensor& b);

/// The sum of the diagonal of the last two axes.
Tensor trace(const Tensor& a);

/// The distances between the rows of `[..., p, m]` and those of `[..., r, m]`, as `[..., p, r]`.
///
/// It takes differences, so close points keep their digits, but it never stores them. A distance of
/// zero has gradient zero.
Tensor cdist(const Tensor& x, const Tensor& y, const DistanceOptions& options = {});

}  // namespace leangrad
