// Scaling and squaring: exp(A) = exp(A / 2^s)^(2^s), with a Taylor polynomial for the inner one.
// Derivatives are carried through the same products, so they need no eigenvalues.
#include <array>
#include <cstddef>
#include <vector>

#include "autodiff/rules/rerun.hpp"
#include "core/non_finite.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/linalg/matrix_functions.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/matrices.hpp"

namespace leangrad {

using namespace detail;

namespace {

// A matrix and its mixed derivatives. The bits of an index say along which directions, and an
// undefined tensor is zero.
using Jet = Tensors;

void add_term(Tensor& total, Tensor term) {
  total = total.defined() ? std::move(term) + total : std::move(term);
}

// Leibniz's rule.
Jet jet_product(const Jet& a, const Jet& b) {
  Jet product(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if ((i & j) != 0 || !a[i].defined() || !b[j].defined()) continue;
      add_term(product[i | j], (i | j) == 0 ? matmul(a[i], b[j]) : matmul0(a[i], b[j]));
    }
  }
  return product;
}

// The s that brings |A^3|^(1/3) and |A^4|^(1/4) to 1, which bound the rest of the series (Al-Mohy
// and Higham, 2009). The norm of A itself would scale a triangular matrix far too much.
Tensor squarings_for(const Tensor& a) {
  const auto largest = [](const Tensor& x) { return amax(x, {-2, -1}, {.keepdim = true}); };
  const Tensor size = largest(abs(a));
  const Tensor unit = abs(a) / size;
  const Tensor cube = matmul(matmul(sum(unit, -2, {.keepdim = true}), unit), unit);
  const Tensor growth = maximum(log2(largest(cube)) / 3, log2(largest(matmul(cube, unit))) / 4);
  // Below this the powers may have underflowed.
  const Tensor count = ceil(log2(size) + maximum(growth, -250));
  return where(count > 0, count, 0);
}

// exp(A) - I to degree 19, by Horner's rule in A^4 (Paterson and Stockmeyer, 1973).
Jet taylor_without_identity(const Jet& a) {
  constexpr int degree = 19;
  std::array<double, degree + 1> coefficients = {0, 1};
  for (int k = 2; k <= degree; ++k) coefficients[k] = coefficients[k - 1] / k;
  const Jet second = jet_product(a, a);
  const std::array<Jet, 4> powers = {Jet{identity_like(a[0])}, a, second, jet_product(second, a)};
  const Jet fourth = jet_product(second, second);

  Jet total(a.size());
  for (int k = degree; k > 0; --k) {
    if (k % 4 == 3) total = jet_product(total, fourth);
    const Jet& power = powers[k % 4];
    for (std::size_t i = 0; i < power.size(); ++i) {
      if (power[i].defined()) add_term(total[i], coefficients[k] * power[i]);
    }
  }
  return total;
}

// For the operands {A, X1, ..., Xm}, the derivative of exp(A) along each X in turn.
Tensor exponential_along(const Tensors& operands) {
  const Tensor& given = operands[0];
  if (given.numel() == 0) return zeros_like(given);
  const Tensor is_finite = all(isfinite(given), {-2, -1}, {.keepdim = true});
  const Tensor a = where(is_finite, cast(given, f64), not_a_number);
  const Tensor squarings = squarings_for(a);
  const Tensor scale = pow(2.0, -squarings);
  Jet rest(std::size_t{1} << (operands.size() - 1));
  rest[0] = a * scale;
  for (std::size_t i = 1; i < operands.size(); ++i)
    rest[std::size_t{1} << (i - 1)] = operands[i] * scale;
  rest = taylor_without_identity(rest);

  // The power is diag(ones) + rest. Each 1 is kept apart until its entry has decayed, so that a
  // slow rate beside a fast one keeps its digits.
  const Tensor identity = identity_like(a);
  Tensor ones = ones_like(slice(a, -2, 0, 1));
  for (int done = 0, most = static_cast<int>(amax(squarings).item()); done < most; ++done) {
    const Tensor has_decayed = ones * (unsqueeze(diagonal(rest[0], 0, -2, -1), -2) < -0.5);
    rest[0] += identity * has_decayed;
    ones -= has_decayed;
    const Tensor twice = ones + transpose(ones);
    const Tensor goes_on = squarings > done;
    Jet squared = jet_product(rest, rest);
    for (std::size_t i = 0; i < rest.size(); ++i)
      rest[i] = where(goes_on, std::move(squared[i]) + mul0(twice, rest[i]), rest[i]);
  }
  return cast(rest.size() == 1 ? rest[0] + identity * ones : rest.back(), given.dtype());
}

// The form trace(Y D(A)[X1, ..., Xm]) is symmetric in Y and all the X, so each gradient is this
// rule on the transposes.
struct MatrixExp {
  static constexpr auto name = "matrix_exp";

  static Tensor forward(const Tensors& operands) {
    // The number of squarings depends on the elements.
    return call_opaque(name, operands,
                       [](const Tensors& in) { return Tensors{exponential_along(in)}; })[0];
  }

  static auto pullback(Capture& capture, const Tensors& operands, const Tensor& /*y*/) {
    return pullback_as_direction<MatrixExp>(capture, operands,
                                            [](const Tensor& x) { return transpose(x); });
  }
};

}  // namespace

Tensor without_adl::matrix_exp(const Tensor& a) {
  const Tensor distinct = without_repeats(square_matrices(MatrixExp::name, a));
  return with_batch(MatrixExp::name, apply_builtin(MatrixExp{}, Tensors{distinct}), batch_of(a));
}

}  // namespace leangrad
