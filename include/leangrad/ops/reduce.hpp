/// @file
/// Reductions over all axes, one axis or several.
///
/// Without axes, a reduction covers every element and gives rank 0. Negative axes count from the
/// end, and an empty list reduces none, as in NumPy. An axis that is out of range or repeated
/// throws ShapeError.
/// @code
/// const lg::Tensor x = lg::ones({2, 3, 4});
/// lg::sum(x);                        // []
/// lg::sum(x, {0, -1});               // [3]
/// lg::sum(x, 1, {.keepdim = true});  // [2, 1, 4], which broadcasts with x
/// @endcode
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// How a reduction shapes its result.
struct ReduceOptions {
  bool keepdim = false;  ///< Whether the reduced axes stay, with size 1.
};

/// The sum of all elements, which is 0 if there are none. It saves nothing.
///
/// Booleans are counted in i64. The error of an f32 sum does not grow with its length.
Tensor sum(const Tensor& x);
/// The sums over some axes.
/// @param x Of any dtype. Booleans are counted in i64.
/// @param axes One axis or a braced list. Negative ones count from the end, and `{}` reduces none.
/// @param options With `{.keepdim = true}` the result broadcasts with `x`.
/// @throws ShapeError If an axis is out of range or repeated.
Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The mean of all elements. It is NaN if there are none, and f64 for integers and booleans.
Tensor mean(const Tensor& x);
/// The means over some axes, which are given as for sum().
Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The product of all elements, which is 1 if there are none. It saves `x`, and its derivatives are
/// right where elements are zero.
Tensor prod(const Tensor& x);
/// The products over some axes, which are given as for sum().
Tensor prod(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The largest element, or NaN if any is NaN.
///
/// Ties share the gradient evenly. It saves one bit for each element.
/// @throws ShapeError If there are no elements.
Tensor amax(const Tensor& x);
/// The largest elements over some axes, which are given as for sum(). None may have size 0.
Tensor amax(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The smallest element. NaN, ties and empty tensors are treated as by amax().
Tensor amin(const Tensor& x);
/// The smallest elements over some axes, which are given as for sum(). None may have size 0.
Tensor amin(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The row-major position, in i64, of the first largest element, or of the first NaN.
/// @throws ShapeError If there are no elements.
Tensor argmax(const Tensor& x);
/// The positions of the largest elements over some axes. For one axis that is the index along it,
/// and for several the row-major position among those axes alone.
Tensor argmax(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The row-major position, in i64, of the first smallest element, or of the first NaN.
/// @throws ShapeError If there are no elements.
Tensor argmin(const Tensor& x);
/// The positions of the smallest elements over some axes, counted as by argmax().
Tensor argmin(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// Whether any element is true or not zero, as a boolean tensor. It is false if there are none.
Tensor any(const Tensor& x);
/// Whether any element is true or not zero, over some axes.
Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// Whether every element is true or not zero, as a boolean tensor. It is true if there are none.
Tensor all(const Tensor& x);
/// Whether every element is true or not zero, over some axes.
Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// `log(sum(exp(x)))`, which neither overflows nor loses a small term.
///
/// It is `-inf` for no elements. Where the maximum is infinite, the maxima share the gradient
/// evenly.
Tensor logsumexp(const Tensor& x);
/// `log(sum(exp(x)))` over some axes, which are given as for sum().
Tensor logsumexp(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// `exp(x) / sum(exp(x))`, without overflow, in the shape of `x`. It saves only its result.
/// @param x Integers give f64. Equal infinite maxima share the weight, so only NaN gives NaN.
/// @param axes Those over which the result sums to 1.
/// @throws ShapeError If an axis is out of range or repeated.
Tensor softmax(const Tensor& x, const Axes& axes);
/// The logarithm of softmax(), accurate where that would round to 0 or 1. It saves only its result.
Tensor log_softmax(const Tensor& x, const Axes& axes);

}  // namespace leangrad
