// What the functions of linear algebra share: checks, and batches without their repeats.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "kernel/primitive.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/autodiff/opaque.hpp"
#include "leangrad/core/tensor.hpp"
#include "ops/batch_shape.hpp"

namespace leangrad::detail {

/// `a`, after a check that it holds matrices, or square ones.
const Tensor& require_matrices(const char* name, const Tensor& a);
const Tensor& require_square(const char* name, const Tensor& a);

/// The same checks, giving `a` in a floating-point dtype.
Tensor real_matrices(const char* name, const Tensor& a);
Tensor square_matrices(const char* name, const Tensor& a);

inline bool is_wide(const Tensor& a) { return a.size(-2) < a.size(-1); }

/// real_matrices() without their repeats, and transposed if they are wide.
Tensor distinct_tall(const char* name, const Tensor& a);

/// The dtype in which two operands meet, or f64 if neither is floating-point.
DType real_dtype(const Tensor& a, const Tensor& b);

/// The gap between 1 and the next number of a floating-point dtype.
double epsilon_of(DType dtype);

/// One value for each matrix, shaped to broadcast against them.
Tensor per_matrix(const Tensor& values);

Tensor identity_like(const Tensor& a);

/// The symmetric matrix with the lower triangle of `x`.
Tensor mirrored(const Tensor& x);

/// `(x - x^T) / 2`.
Tensor skew_part(const Tensor& x);

/// NaN where `flags` is true, and 1 elsewhere.
Tensor nan_where(const Tensor& flags, DType dtype);

/// Untracked `elements` in the shape of `a`, whose cotangent becomes the gradient of `a`.
Tensor standing_for(const char* name, const Tensor& a, const Tensor& elements);

/// The one result of `function`, which runs again for its derivatives.
Tensor saving_only_inputs(const char* name, const std::vector<Tensor>& inputs,
                          const Opaque& function);

/// The highest order of derivative that can be taken in `x`.
int tapes_tracking(const Tensor& x);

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

/// Whether its elements can be read with no wait for a device, and no recording is in the way.
bool is_at_hand(const Tensor& x);

/// Whether any status is not zero, or is not known yet because compile() is recording.
bool may_have_failed(const Tensor& info);

inline constexpr const char* not_singular = "A must not be singular";

/// Throws LinalgError for the first member whose status is not zero.
void require_success(const char* name, const Tensor& statuses, const char* requirement);

/// The status of triangular matrices: where their diagonal first has a true element.
Tensor first_true(const Tensor& bad_diagonal);

enum class OnFailure : std::uint8_t { raise, flag };

struct FromFactors {
  Tensor result;
  Factored factored;
};

/// Takes the Cholesky or LU factors of `a`, and gives the matrices `compute(a, factors)`.
/// A member that is flagged is computed as the identity, so that it spreads nothing, and is NaN.
FromFactors from_factors(const char* name, Factorisation kind, const Tensor& a,
                         OnFailure on_failure,
                         const std::function<Tensor(const Tensor&, const Factored&)>& compute);

/// The pullback of a `Rule` that gives the derivative of a function at its first operand along the
/// others, where the cotangent can take the place of any direction. `orient` is applied to the
/// rest.
template <class Rule>
auto pullback_as_direction(Capture& capture, const std::vector<Tensor>& operands,
                           Tensor (*orient)(const Tensor&)) {
  struct Memo {
    Tensor (*orient)(const Tensor&);
    std::vector<Saved> operands = {};
  } memo{orient};
  for (const Tensor& operand : operands) memo.operands.push_back(capture.save(operand));
  const std::size_t owned = heap_bytes_of(memo.operands);
  return [memo = capture.keep(std::move(memo), owned)](const Tensor& dy, Gradients& gradients) {
    for (std::size_t i = 0; i < memo->operands.size(); ++i) {
      if (!gradients.needs(i)) continue;
      std::vector<Tensor> changed;
      for (const Saved operand : memo->operands) changed.push_back(memo->orient(*operand));
      (i == 0 ? changed.emplace_back() : changed[i]) = dy;
      gradients.add(i, apply_builtin(Rule{}, changed));
    }
  };
}

}  // namespace leangrad::detail
