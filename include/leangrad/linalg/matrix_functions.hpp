/// @file
/// Functions of square matrices, whose derivatives are exact at repeated eigenvalues.
///
/// A matrix that is repeated by expand() is computed once. Integers become f64. A matrix that is
/// not finite gives NaN.
/// @code
/// const lg::Tensor s = 2 * lg::eye(3) + 1;
/// lg::Tensor root = lg::matrix_function(s, [](auto x) { return lg::sqrt(x); });
/// lg::Tensor rotation = lg::matrix_exp(lg::tensor({{0.0, -0.5}, {0.5, 0.0}}));
/// @endcode
#pragma once

#include <functional>

#include "leangrad/linalg/factor.hpp"

namespace leangrad {
namespace without_adl {

/// The exponential of square matrices, `I + A + A^2 / 2 + ...`, which need not be symmetric.
///
/// It has derivatives of every order, and the tape keeps only `a`.
/// @throws ShapeError If the matrices are not square.
Tensor matrix_exp(const Tensor& a);

/// `V diag(f(w)) V^T`, for symmetric matrices `V diag(w) V^T`. The gradient for `a` is symmetric.
///
/// It has first and second derivatives wherever `f` has them at the eigenvalues, however close
/// those are. A second derivative takes memory in proportion to `n^3`.
/// @param a Of shape `[..., n, n]`. Only the lower triangle is read, and symmetry is not checked.
/// @param f Applies one function to each element of a tensor. It is called once, on the eigenvalues
///   in f64, and is not kept. A tracked tensor that it captures gets its gradient.
/// @param options With `{.upper = true}` it reads the upper triangle.
/// @throws ShapeError If the matrices are not square, or `f` gives more elements than it got.
/// @throws DomainError If `a` is tracked and `f` is seen to mix its elements; and from the backward
///   pass, for a third derivative in `a`.
Tensor matrix_function(const Tensor& a, const std::function<Tensor(const Tensor&)>& f,
                       const TriangleOptions& options = {});

}  // namespace without_adl
using namespace without_adl;

}  // namespace leangrad
