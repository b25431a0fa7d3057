// All of these take a wide matrix as the transpose of a tall one.
#include "leangrad/linalg/svd.hpp"

#include <array>
#include <cmath>

#include "core/memory/storage.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/run.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/matrices.hpp"
#include "linalg/spectrum.hpp"

namespace leangrad {

using namespace detail;

namespace {

Tensor largest_of(const Tensor& row) { return slice(row, -1, 0, 1); }

// The singular values that are tied with their own negatives, or with the zeros that a tall matrix
// has beyond them. The one zero of a square matrix is not.
Tensor tied_zeros(const Tensor& s, bool is_tall) {
  const Tensor is_zero = s <= tie_share(s.dtype()) * largest_of(s);
  return is_tall ? is_zero : is_zero && sum(is_zero, -1, {.keepdim = true}) > 1;
}

// Turns the vectors of each tie, as slight_turn() explains. At zero, U turns apart from V, and into
// the space beyond its first columns.
SvdFactors with_ties_turned(const SvdFactors& factors) {
  const std::int64_t m = factors.U.size(-2), n = factors.S.size(-1);
  const Tensor s = unsqueeze(factors.S, -2);
  const Tensor is_zero = tied_zeros(s, m > n);
  const Tensor is_tied = abs(s - transpose(s)) <= tie_share(s.dtype()) * largest_of(s);
  const Tensor turn = slight_turn(is_tied, s);
  const Tensor vh = factors.Vh - matmul(where(is_zero && transpose(is_zero), 0, turn), factors.Vh);
  const Tensor thin = slice(factors.U, -1, 0, n);
  Tensor u = thin + matmul(thin, turn);
  if (m == n) return {u, factors.S, vh};

  const Tensor noise = where(is_zero, slight_noise(s, m, n) / std::sqrt(m * n), 0);
  const Tensor outwards = noise - matmul(u, matmul(transpose(u), noise));
  if (factors.U.size(-1) == n) return {u + outwards, factors.S, vh};
  const Tensor rest = slice(factors.U, -1, n, m);
  return {cat({u + outwards, rest - matmul(u, matmul(transpose(outwards), rest))}, -1), factors.S,
          vh};
}

// With J = U^T dU, K = V^T dV, and gaps and sums of the singular values,
// dA = (U (diag(dS) + skew(J + K) / gaps + skew(J - K) / sums) + (dU - U J) / S) V^T.
struct Svd {
  using Outputs = std::array<Tensor, 4>;  // U, S, V^T and the middle.
  const char* name;
  const SvdFactors& factors;

  Outputs forward(const Tensor& /*a*/) const {
    return {factors.U, factors.S, factors.Vh, middle_of(factors.S)};
  }

  // (dU - U J) / S, by the rules of over_gaps() for the gap between each value and zero.
  static OverGaps outwards(const Tensor& middle, const Tensor& numerators, const Tensor& du,
                           bool may_be_zero) {
    const Tensor s = values_in(middle);
    if (!may_be_zero) return {solve_sylvester(Sylvester::right, middle, numerators, 1 / s), {}};
    const Tensor is_zero = tied_zeros(s, true);
    const Tensor lengths = column_lengths(du);
    const Tensor is_small = s <= close_share(s.dtype()) * largest_of(s);
    const Tensor is_left_out =
        is_small && column_lengths(numerators) < rounding_share(s.dtype()) * lengths;
    const auto is_used = [&](const Tensor& which) {
      return any(which && lengths != 0 && !is_left_out, -1, {.keepdim = true});
    };
    const Tensor weights = where(is_left_out, 0, nan_where(is_zero, s.dtype()) / s);
    Tensor quotient = solve_sylvester(Sylvester::right, middle, numerators, weights);
    // A second derivative has terms of size 1 / s, which may cancel.
    if (middle.requires_grad()) quotient += without_derivative(middle, is_used(is_small));
    return {quotient, is_used(is_zero)};
  }

  // Whether the loss uses the value of a tied zero as well as vectors. At exactly zero it may use
  // the vectors and give them no cotangent, as U S V^T does.
  static Tensor uses_zeros(const Tensor& s, const Tensor& is_zero,
                           const SpectralCotangents& cotangents) {
    Tensor used = zeros_like(is_zero);
    if (cotangents.values.defined())
      used = untracked(cotangents.values) != 0 && (s == 0 || cotangents.lengths != 0);
    if (cotangents.middle.defined())
      used = used || (untracked(cotangents.middle) != 0 && transpose(is_zero));
    return any(used && is_zero, {-2, -1}, {.keepdim = true});
  }

  static Tensor through_vectors(const Tensor& u, const Tensor& vh, const Tensor& middle,
                                const Outputs& dy) {
    const bool is_tall = u.size(-2) > u.size(-1);
    const Tensor du = dy[0].defined() ? dy[0] : Template(u).zeros(u.shape());
    const Tensor dv = transpose(dy[2].defined() ? dy[2] : Template(vh).zeros(vh.shape()));
    const Tensor j = matmul0(transpose(u), du), k = matmul0(vh, dv);

    SpectralCotangents cotangents{{}, dy[1].defined() ? unsqueeze(dy[1], -2) : Tensor(), dy[3]};
    Tensor sizes, is_lost;
    if (may_be_close(middle, true)) {
      const Tensor s = values_in(middle), is_zero = tied_zeros(s, is_tall);
      sizes = largest_of(s);
      cotangents.lengths = maximum(column_lengths(du), column_lengths(dv));
      cotangents.values = without_tangents(cotangents.values, is_zero);
      is_lost = uses_zeros(s, is_zero, cotangents);
    }
    const auto noted = [&](const OverGaps& part) {
      if (sizes.defined()) is_lost = is_lost || part.is_lost;
      return part.quotient;
    };
    Tensor inner =
        noted(over_gaps(Sylvester::difference, middle, skew_part(j + k), cotangents, sizes));
    inner += noted(over_gaps(Sylvester::sum, middle, skew_part(j - k), cotangents, sizes));
    Tensor left = matmul0(u, inner);
    if (is_tall) left += noted(outwards(middle, du - matmul0(u, j), du, sizes.defined()));
    return unless_lost(matmul0(left, vh), is_lost);
  }

  static auto pullback(Capture& capture, const Tensor& /*a*/, const Outputs& y) {
    return [u = capture.save(y[0]), vh = capture.save(y[2]),
            middle = capture.save(y[3])](const Outputs& dy) {
      if (dy[0].defined() || dy[2].defined() || dy[3].defined())
        return through_vectors(*u, *vh, *middle, dy);
      return matmul0(mul0(*u, unsqueeze(dy[1], -2)), *vh);
    };
  }
};

// [U R], a square. R stays orthogonal to U, so U gets -R dR^T U. Within their space the columns of
// R are as arbitrary as the vectors of a tie.
struct Completed {
  static constexpr auto name = "svd";
  const Tensor& square;

  Tensor forward(const Tensor& /*u*/) const { return square; }

  static Tensor depends_on_basis(const Tensor& rest, const Tensor& cotangent,
                                 const Tensor& lengths) {
    if (is_at_hand(lengths) && !any(lengths != 0).item<bool>()) return {};
    const Tensor turn = matmul0(transpose(untracked(rest)), untracked(cotangent));
    const Tensor rounding = rounding_share(rest.dtype()) * amax(lengths, -1, {.keepdim = true});
    return any(abs(turn - transpose(turn)) > rounding, {-2, -1}, {.keepdim = true});
  }

  static auto pullback(Capture& capture, const Tensor& u, const Tensor& y) {
    return [n = u.size(-1), y = capture.save(y)](const Tensor& dy) {
      const std::int64_t m = dy.size(-1);
      const Tensor rest = slice(*y, -1, n, m);
      Tensor drest = slice(dy, -1, n, m);
      Tensor is_lost;
      if (m - n > 1) {
        const Tensor lengths = column_lengths(drest);
        is_lost = depends_on_basis(rest, drest, lengths);
        drest = without_tangents(drest, lengths == 0);
      }
      const Tensor moved = matmul0(rest, matmul0(transpose(drest), slice(*y, -1, 0, n)));
      return unless_lost(slice(dy, -1, 0, n) - moved, is_lost);
    };
  }
};

// With V held constant, A V = U M is a polar decomposition. For L(C), the X with X M + M X = C,
// dA = (U (L(J - J^T) + M L(dM + dM^T)) + (dU - U J) M^-1) V^T, where J = U^T dU.
struct Polar {
  static constexpr auto name = "polar";
  using Outputs = std::array<Tensor, 2>;  // U and the middle.
  const SvdFactors& factors;

  // A matrix of lower rank has no derivative.
  Outputs forward(const Tensor& /*a*/) const {
    const Tensor& s = factors.S;
    const Tensor is_zero = s <= 16 * epsilon_of(s.dtype()) * largest_of(s);
    return {factors.U, middle_of(s * nan_where(any(is_zero, -1, {.keepdim = true}), s.dtype()))};
  }

  // M with its own elements.
  static Tensor in_full(const Tensor& middle, const Tensor& values) {
    return standing_for(name, middle, mul0(identity_like(middle), values));
  }

  auto pullback(Capture& capture, const Tensor& /*a*/, const Outputs& y) const {
    return [u = capture.save(y[0]), middle = capture.save(y[1]),
            vh = capture.save(factors.Vh)](const Outputs& dy) {
      const auto solved = [&](Sylvester equation, const Tensor& c) {
        return solve_sylvester(equation, *middle, c, 1 / divisors_of(equation, values_in(*middle)));
      };
      const Tensor du = dy[0].defined() ? dy[0] : Template(*u).zeros(u->shape());
      const Tensor j = matmul0(transpose(*u), du);
      Tensor inner = solved(Sylvester::sum, j - transpose(j));
      if (dy[1].defined()) {
        inner += matmul0(in_full(*middle, values_in(*middle)),
                         solved(Sylvester::sum, dy[1] + transpose(dy[1])));
      }
      Tensor left = matmul0(*u, inner);
      if (u->size(-2) > u->size(-1)) left += solved(Sylvester::right, du - matmul0(*u, j));
      // A cotangent whose skew part is zero would absorb the NaN of a lower rank.
      const Tensor is_used = any(untracked(du) != 0, {-2, -1}, {.keepdim = true});
      return unless_lost(matmul0(left, *vh), is_used && isnan(largest_of(values_in(*middle))));
    };
  }
};

SvdFactors tall_svd(const char* name, const Tensor& a, bool full_matrices, bool gives_vectors) {
  const std::int64_t n = a.size(-1);
  SvdFactors factors = factor_svd(name, a, full_matrices);
  if (must_turn_ties(a, gives_vectors) && may_be_close(middle_of(factors.S), true)) {
    factors = with_ties_turned(factors);
  }
  if (!a.requires_grad()) return factors;
  const Tensor square = factors.U.size(-1) > n ? factors.U : Tensor();
  if (square.defined()) factors.U = materialise(name, *Access::view(slice(square, -1, 0, n)));
  const auto [u, s, vh, middle] = apply_builtin(Svd{name, factors}, a);
  return {square.defined() ? apply_builtin(Completed{square}, u) : u, s, vh};
}

}  // namespace

SvdFactors detail::factor_svd(const char* name, const Tensor& a, bool full_matrices) {
  const std::int64_t m = a.size(-2), n = a.size(-1);
  const Tensor distinct = without_repeats(untracked(a));
  const Shape batch = batch_of(distinct);
  const auto allocated = [&](const Shape& inner) {
    return allocate(name, joined(name, batch, inner), a.dtype(), a.device());
  };
  Tensor u = distinct;
  if (full_matrices && m > n) {
    const Shape rest = joined(name, batch, {m, m - n});
    u = n == 0 ? expand_to(leangrad::eye(m, {a.dtype(), a.device()}), rest)
               : cat({distinct, Template(a).zeros(rest)}, -1);
  } else {
    u = materialise(name, *Access::view(distinct));
  }
  const Tensor s = allocated(Shape(n)), vh = allocated({n, n});
  if (n > 0) {
    const Tensor info = detail::full(name, batch, Scalar::of(0), {i64, a.device()});
    run_primitive(primitive::Factor{Factorisation::svd}, {u}, {u, s, info, vh});
  }
  return {with_batch(name, u, batch_of(a)), with_batch(name, s, batch_of(a), 1),
          with_batch(name, vh, batch_of(a))};
}

SvdFactors without_adl::svd(const Tensor& a, const SvdOptions& options) {
  constexpr const char* name = "svd";
  const auto [u, s, vh] = tall_svd(name, distinct_tall(name, a), options.full_matrices, true);
  const Shape batch = batch_of(a);
  return {with_batch(name, is_wide(a) ? transpose(vh) : u, batch), with_batch(name, s, batch, 1),
          with_batch(name, is_wide(a) ? transpose(u) : vh, batch)};
}

Tensor without_adl::svdvals(const Tensor& a) {
  constexpr const char* name = "svdvals";
  const Tensor tall = distinct_tall(name, a);
  return with_batch(name, tall_svd(name, tall, false, false).S, batch_of(a), 1);
}

PolarFactors without_adl::polar(const Tensor& a, const PolarOptions& options) {
  constexpr const char* name = Polar::name;
  const Tensor tall = distinct_tall(name, a);
  const SvdFactors factors = factor_svd(name, tall);
  const auto [u, middle] = apply_builtin(Polar{factors}, tall);
  const Tensor basis = options.left == is_wide(a) ? transpose(factors.Vh) : u;
  const Tensor p =
      matmul(matmul(basis, Polar::in_full(middle, unsqueeze(factors.S, -2))), transpose(basis));
  const Tensor rotation = matmul(u, factors.Vh);
  return {with_batch(name, is_wide(a) ? transpose(rotation) : rotation, batch_of(a)),
          with_batch(name, 0.5 * (p + transpose(p)), batch_of(a))};
}

}  // namespace leangrad
