/// @file
/// Reductions over all axes, one axis or several. An empty list of axes reduces none, as in NumPy.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// How a reduction shapes its result.
struct ReduceOptions {
  bool keepdim = false;  ///< Whether the reduced axes stay, with size 1.
};

/// The sum of all elements. Booleans are counted in i64, and long f32 sums keep their digits.
Tensor sum(const Tensor& x);
/// The sums over some axes.
Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The mean of all elements. It is NaN if there are none, and f64 for integers and booleans.
Tensor mean(const Tensor& x);
/// The means over some axes.
Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The product of all elements. Its derivatives are right where elements are zero.
Tensor prod(const Tensor& x);
/// The products over some axes.
Tensor prod(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The largest element, or NaN if there is one. Ties share the gradient evenly.
/// It saves one bit for each element, and throws ShapeError if there are none.
Tensor amax(const Tensor& x);
/// The largest elements over some axes.
Tensor amax(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The smallest element. See amax().
Tensor amin(const Tensor& x);
/// The smallest elements over some axes.
Tensor amin(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The row-major position of the first largest element, or of the first NaN.
Tensor argmax(const Tensor& x);
/// The same over some axes. The position counts through those axes alone.
Tensor argmax(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The row-major position of the first smallest element, or of the first NaN.
Tensor argmin(const Tensor& x);
/// The same over some axes. The position counts through those axes alone.
Tensor argmin(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// Whether any element is true or not zero.
Tensor any(const Tensor& x);
/// The same over some axes.
Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// Whether every element is true or not zero.
Tensor all(const Tensor& x);
/// The same over some axes.
Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// `log(sum(exp(x)))`, which neither overflows nor loses a small term. It is -inf for no elements.
Tensor logsumexp(const Tensor& x);
/// The same over some axes.
Tensor logsumexp(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// `exp(x) / sum(exp(x))` over some axes. Equal infinities share the weight, so only NaN gives NaN.
Tensor softmax(const Tensor& x, const Axes& axes);
/// The logarithm of softmax(), accurate in both tails.
Tensor log_softmax(const Tensor& x, const Axes& axes);

}  // namespace leangrad
