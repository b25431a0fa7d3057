#include "linalg/cofactors.hpp"

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "leangrad/autodiff/apply.hpp"
#include "leangrad/core/creation.hpp"
#include "leangrad/linalg/determinant.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/factored_matrix.hpp"
#include "linalg/matrices.hpp"

namespace leangrad::detail {
namespace {

using Tensors = std::vector<Tensor>;

// Differentiating A^T C = det(A) I along a set S of the directions gives
// C(S) = A^-T (<C(S - i), X_i> I - sum_j X_j^T C(S - j)), for any i in S.
Tensor through_inverse(const Tensor& inverse_transposed, const Tensor& determinant,
                       std::span<const Tensor> directions) {
  Tensors of_set{per_matrix(determinant) * inverse_transposed};
  for (std::size_t set = 1; set < std::size_t{1} << directions.size(); ++set) {
    Tensor right;
    for (std::size_t j = 0; j < directions.size(); ++j) {
      if ((set >> j & 1U) == 0) continue;
      const Tensor& without = of_set[set ^ std::size_t{1} << j];
      if (!right.defined())
        right = sum(without * directions[j], {-2, -1}, {.keepdim = true}) * identity_like(without);
      right -= matmul(transpose(directions[j]), without);
    }
    of_set.push_back(matmul(inverse_transposed, right));
  }
  return of_set.back();
}

// Each direction costs that formula as many digits as the condition number has. Units that all the
// operands share do not matter, so it is taken with their rows and columns brought to size 1.
Tensor is_well_conditioned(const Tensors& operands, const Tensor& inverse_transposed) {
  const auto largest = [](const Tensor& x) { return amax(abs(x), {-2, -1}, {.keepdim = true}); };
  const Tensor& a = operands[0];
  const std::size_t directions = operands.size() - 1;
  Tensor sizes = abs(a);
  for (const Tensor& x : std::span(operands).subspan(1))
    sizes = maximum(sizes, mul0(abs(x), largest(a) / largest(x)));
  const Tensor rows = amax(sizes, -1, {.keepdim = true});
  const Tensor columns = amax(sizes / rows, -2, {.keepdim = true});
  const double lost_share = directions == 0 ? 0.5 : 0.2 / static_cast<double>(directions);
  return all(
      abs(inverse_transposed) * rows * columns < std::pow(epsilon_of(a.dtype()), -lost_share),
      {-2, -1});
}

// The same result, with the members that are `in_doubt` computed again on the host.
Tensor with_doubts_settled(const Tensor& result, const Tensor& in_doubt, const Tensors& operands) {
  const auto n = static_cast<std::size_t>(result.size(-1));
  std::vector<std::vector<double>> elements;
  elements.reserve(operands.size());
  for (const Tensor& operand : operands) elements.push_back(operand.to_vector());
  std::vector<double> settled = result.to_vector();
  const std::vector<std::int64_t> flags = in_doubt.to_vector<std::int64_t>();
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] == 0) continue;
    std::vector<std::span<const double>> member;
    member.reserve(elements.size());
    for (const std::vector<double>& each : elements)
      member.push_back(std::span(each).subspan(i * n * n, n * n));
    singular_cofactors(member, n, std::span(settled).subspan(i * n * n, n * n));
  }
  return tensor(settled, result.shape(), {result.dtype(), result.device()});
}

// The form <C(X1, ..., Xm), Y> is symmetric in Y and all the X, so each derivative is this rule.
struct Cofactors {
  static constexpr auto name = "det";

  static Tensor forward(const Tensors& operands) {
    const Tensor& a = operands[0];
    // The cofactors are a polynomial of degree n - 1.
    if (a.numel() == 0 || std::ssize(operands) > a.size(-1)) return zeros_like(a);
    const Factored factored = factor(name, Factorisation::lu, a);
    const Tensor inverse_transposed =
        FactoredMatrix{{Form::Kind::lu}, factored.matrices, factored.extra}.solve(
            name, identity_like(a), true);
    const Tensor determinant = det(a);
    Tensor result =
        through_inverse(inverse_transposed, determinant, std::span(operands).subspan(1));

    const double least_normal =
        a.dtype() == f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
    const Tensor in_doubt = !(is_well_conditioned(operands, inverse_transposed) &&
                              abs(determinant) >= least_normal && all(isfinite(result), {-2, -1}));
    return any(in_doubt).item<bool>() ? with_doubts_settled(result, in_doubt, operands) : result;
  }

  static auto pullback(Capture& capture, const Tensors& operands, const Tensor& /*y*/) {
    return pullback_as_direction<Cofactors>(capture, operands, [](const Tensor& x) { return x; });
  }
};

}  // namespace

Tensor cofactors(const Tensors& operands) { return apply_builtin(Cofactors{}, operands); }

}  // namespace leangrad::detail
