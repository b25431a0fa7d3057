// Gathering and scattering, each the other's pullback. Their callers have checked the indices, and
// the tensors differ in shape only along the axis.
#pragma once

#include <functional>

#include "leangrad/autodiff/capture.hpp"
#include "leangrad/autodiff/gradients.hpp"

namespace leangrad::detail {

/// `result[t] = x[index[t]]`. It saves `index`.
Tensor gather_at(const char* name, const Tensor& x, int axis, const Tensor& index);

/// For an operation that only picks elements. If `x` is a tracked expansion, it picks their
/// positions instead and gathers from what was expanded, so that no gradient has the expanded size.
Tensor pick_elements(const char* name, const Tensor& x,
                     const std::function<Tensor(const Tensor&)>& pick);

/// The pullback of a gather from the only input of a rule.
void add_gathered(Gradients& gradients, int axis, const Tensor& index, const Tensor& dy);

/// `total[index[t]] += term[t]`, in place if nothing else holds `total`, which has `shape` or is
/// undefined and stands for zeros. It may be larger than `index` along any axis. If this throws,
/// `total` keeps its value.
void scatter_add_to(Tensor& total, const Shape& shape, int axis, const Tensor& index,
                    const Tensor& term, const char* name = "scatter_add");

}  // namespace leangrad::detail
