// What the functions of linear algebra share: checks, and batches without their repeats.
#pragma once

#include <cstdint>

#include "kernel/backend.hpp"
#include "leangrad/core/tensor.hpp"
#include "ops/batch.hpp"

namespace leangrad::detail {

/// `a` in a floating-point dtype. Throws unless it holds matrices, or square ones.
Tensor real_matrices(const char* name, const Tensor& a);
Tensor square_matrices(const char* name, const Tensor& a);

/// One value for each matrix, shaped to broadcast against them.
Tensor per_matrix(const Tensor& values);

Tensor identity_like(const Tensor& a);

/// Row i of the result is row `order[i]` of `x`.
Tensor rows_in_order(const Tensor& x, const Tensor& order);

/// Untracked factors, with the batch shape of the input. Backend::factor gives their meaning.
struct Factored {
  Tensor matrices;
  Tensor extra;
  Tensor info;
};

/// Factors each distinct matrix once.
Factored factor(const char* name, Factorisation kind, const Tensor& a);

/// Whether any status is not zero.
bool any_failed(const Tensor& info);

/// Throws LinalgError for the first member whose status is not zero.
void require_success(const char* name, const Tensor& info, const char* requirement);

/// The status of triangular matrices: where their diagonal first has a true element.
Tensor first_true(const Tensor& bad_diagonal);

/// Members that failed, replaced by the identity so that they spread nothing; or, afterwards, by
/// NaN.
Tensor made_harmless(const Tensor& a, const Tensor& info);
Tensor marked_failed(const Tensor& result, const Tensor& info, int inner = 2);

}  // namespace leangrad::detail
