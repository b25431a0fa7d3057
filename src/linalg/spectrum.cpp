#include "linalg/spectrum.hpp"

#include <algorithm>
#include <cmath>

#include "autodiff/rules/rerun.hpp"
#include "core/non_finite.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/moments.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/trigonometric.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/matrices.hpp"

namespace leangrad::detail {
namespace {

// The counterpart of close_share() for a second derivative, which divides by a gap twice.
double doubtful_share(DType dtype) { return dtype == f32 ? 1e-3 : 1e-5; }

Tensor any_in_matrix(const Tensor& flags) { return any(flags, {-2, -1}, {.keepdim = true}); }

// Each equation is its own adjoint, so dC solves it for dX, and dM = -(X^T dC +- dC X^T).
struct SylvesterSolution {
  static constexpr auto name = "sylvester";
  Sylvester equation;
  const Tensor& weights;

  Tensor forward(const Tensor& /*middle*/, const Tensor& c) const { return mul0(c, weights); }
  auto pullback(Capture& capture, const Tensor& middle, const Tensor& /*c*/,
                const Tensor& x) const {
    return [equation = equation, middle = capture.save(middle), weights = capture.save(weights),
            x = capture.save_if(capture.needs(0), x)](const Tensor& dx) {
      const Tensor dc = solve_sylvester(equation, *middle, dx, *weights);
      Tensor dm = x ? -matmul0(transpose(*x), dc) : Tensor();
      if (x && equation != Sylvester::right)
        dm -= static_cast<int>(equation) * matmul0(dc, transpose(*x));
      return std::array{dm, dc};
    };
  }
};

}  // namespace

Tensor middle_of(const Tensor& values) {
  return expand_to(unsqueeze(values, -2),
                   joined("expand", batch_of(values, 1), {values.size(-1), values.size(-1)}));
}

Tensor values_in(const Tensor& middle) {
  return unsqueeze(diagonal(untracked(middle), 0, -2, -1), -2);
}

Tensor divisors_of(Sylvester equation, const Tensor& values) {
  if (equation == Sylvester::right) return values;
  return equation == Sylvester::sum ? values + transpose(values) : values - transpose(values);
}

Tensor solve_sylvester(Sylvester equation, const Tensor& middle, const Tensor& c,
                       const Tensor& weights) {
  return apply_builtin(SylvesterSolution{equation, weights}, middle, c);
}

// Both dtypes are computed in f64, but the data of f32 have rounded before that.
double tie_share(DType dtype) { return std::max(16 * epsilon_of(dtype), 1024 * epsilon_of(f64)); }

double close_share(DType dtype) { return dtype == f32 ? 1e-5 : 1e-9; }

double rounding_share(DType dtype) { return 4 * tie_share(dtype); }

bool may_be_close(const Tensor& middle, bool singular) {
  if (middle.numel() == 0) return false;
  if (!is_at_hand(middle)) return true;
  const Tensor w = values_in(middle);
  const std::int64_t n = w.size(-1);
  const Tensor close = doubtful_share(w.dtype()) * amax(abs(w), -1, {.keepdim = true});
  return any(abs(slice(w, -1, 1, n) - slice(w, -1, 0, n - 1)) <= close).item<bool>() ||
         (singular && any(w <= close).item<bool>());
}

// An eigenvalue has the rounding of the largest whose vector overlaps its own. So the small ones of
// a diagonal matrix stay apart.
Tensor sizes_for_pairs(const Tensor& values, const Tensor& vectors) {
  const Tensor in_row = amax(where(vectors != 0, abs(values), 0), -1, {.keepdim = true});
  const Tensor sizes = amax(where(vectors != 0, in_row, 0), -2, {.keepdim = true});
  return minimum(sizes, transpose(sizes));
}

Tensor slight_noise(const Tensor& like, std::int64_t rows, std::int64_t columns) {
  const auto from_one = [&](std::int64_t count) {
    return 1 + leangrad::arange(static_cast<double>(count), {f64, like.device()});
  };
  const Tensor i = unsqueeze(from_one(rows), -1), j = from_one(columns);
  return cast(std::sqrt(epsilon_of(like.dtype())) / 4 * (2 + sin(i * j + i + j)), like.dtype());
}

Tensor slight_turn(const Tensor& is_tied, const Tensor& like) {
  const Tensor counts = cast(sum(is_tied, -1, {.keepdim = true}), like.dtype());
  const Tensor noise = slight_noise(like, is_tied.size(-1), is_tied.size(-1));
  const Tensor upper = triu(where(is_tied, noise / counts, 0), 1);
  return upper - transpose(upper);
}

bool must_turn_ties(const Tensor& a, bool gives_vectors) {
  return gives_vectors ? a.requires_grad() || FirstRunScope::is_open() : tapes_tracking(a) > 1;
}

Tensor column_lengths(const Tensor& x) { return norm(untracked(x), -2, {.keepdim = true}); }

Tensor without_derivative(const Tensor& middle, const Tensor& in_doubt) {
  const Tensor values = unsqueeze(diagonal(middle, 0, -2, -1), -2);
  return mul0(values - untracked(values), nan_where(in_doubt, middle.dtype()) - 1);
}

Tensor without_tangents(const Tensor& cotangent, const Tensor& is_tied) {
  if (!cotangent.defined() || !cotangent.requires_grad()) return cotangent;
  return mul0(cotangent, nan_where(is_tied && column_lengths(cotangent) == 0, cotangent.dtype()));
}

OverGaps over_gaps(Sylvester equation, const Tensor& middle, const Tensor& numerators,
                   const SpectralCotangents& cotangents, const Tensor& sizes) {
  const DType dtype = middle.dtype();
  const bool has_blocks = equation == Sylvester::difference;
  const Tensor gaps = divisors_of(equation, values_in(middle));
  const Tensor is_pair = identity_like(middle) == 0;
  Tensor dw = cotangents.values;
  const Tensor dm = has_blocks && cotangents.middle.defined()
                        ? 0.5 * (cotangents.middle + transpose(cotangents.middle))
                        : Tensor();
  Tensor in_block = !is_pair;
  Tensor weights = where(is_pair, 1 / gaps, 0);
  Tensor is_lost, in_doubt;
  if (sizes.defined()) {
    const auto is_within = [&](double share) { return is_pair && abs(gaps) <= share * sizes; };
    const Tensor lengths = maximum(cotangents.lengths, transpose(cotangents.lengths));
    const Tensor known = untracked(numerators);
    // For a function of the matrix, what a gap divides shrinks with it, but its rounding does not.
    const auto cancels = [&](double share) {
      return is_within(share) && 2 * abs(known) < share * lengths;
    };
    // How the loss changes if a pair of vectors turns, and the middle turns with them.
    const Tensor turning = dm.defined() ? known - mul0(gaps, untracked(dm)) : known;
    Tensor is_left_out =
        is_within(doubtful_share(dtype)) && 2 * abs(turning) < rounding_share(dtype) * lengths;
    const Tensor is_tied = is_within(tie_share(dtype));
    is_lost = (is_tied && lengths != 0) || cancels(close_share(dtype));
    if (dw.defined()) {
      const Tensor row = untracked(dw);
      is_left_out = is_left_out && row == 0 && transpose(row) == 0;
      // A function that is zero at a tie gives its vectors no cotangent, and shows only in this.
      const Tensor differ = abs(row - transpose(row)) > 4 * epsilon_of(dtype) * abs(row);
      is_lost = is_lost || (is_pair && gaps == 0 && differ);
      dw = without_tangents(dw, any(is_tied, -2, {.keepdim = true}));
    }
    is_lost = any_in_matrix(is_lost && !is_left_out);
    in_block = in_block || is_tied || is_left_out;
    // Vectors that go unused have numerators of zero, which absorb NaN. Their tangents do not.
    weights = where(is_left_out, 0, where(is_tied, not_a_number, weights));
    if (middle.requires_grad())
      in_doubt = any_in_matrix(cancels(doubtful_share(dtype)) && !in_block);
  }
  Tensor quotient = solve_sylvester(equation, middle, numerators, weights);
  if (has_blocks && dw.defined()) quotient += where(is_pair, 0, dw);
  if (dm.defined()) quotient += where(in_block, dm, 0);
  if (in_doubt.defined()) quotient += without_derivative(middle, in_doubt);
  return {quotient, is_lost};
}

Tensor unless_lost(Tensor gradient, const Tensor& is_lost) {
  if (!is_lost.defined()) return gradient;
  const Tensor factors = nan_where(is_lost, gradient.dtype());
  return std::move(gradient) * factors;
}

}  // namespace leangrad::detail
