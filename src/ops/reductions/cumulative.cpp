// The adjoint of a running reduction is a linear recurrence run backwards, whose own adjoint is
// another. Nothing divides, so zeros are no special case at any order.
#include "leangrad/ops/cumulative.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "autodiff/rules/pointwise.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/views.hpp"
#include "ops/batch_shape.hpp"
#include "ops/movement/join.hpp"
#include "ops/pointwise/excess.hpp"
#include "ops/reductions/balanced_factors.hpp"
#include "ops/reductions/reduction.hpp"
#include "ops/reductions/run_scan.hpp"

namespace leangrad {

using namespace detail;

namespace {

using primitive::Scan;
using Kind = Scan::Kind;

Scan backwards(const Scan& scan) { return {scan.kind, scan.axis, !scan.reversed}; }

Tensor but_first(const Tensor& x, int axis) { return slice(x, axis, 1, x.shape()[axis]); }
Tensor but_last(const Tensor& x, int axis) { return slice(x, axis, 0, -1); }

// Each element's predecessor, and 1 before the first.
Tensor shifted(const Tensor& x, int axis) {
  return join({"shift", x.shape(), x.dtype(), axis, {1}, 1}, {but_last(x, axis)});
}

struct Recurrence {
  static constexpr auto name = "recurrence";
  Scan scan;

  Tensor forward(const Tensor& x, const Tensor& links) const {
    return run_scan(name, scan, x, links);
  }
  auto pullback(Capture& capture, const Tensor& /*x*/, const Tensor& links, const Tensor& y) const {
    return [scan = scan, links = capture.save(links),
            y = capture.save_if(capture.needs(1), y)](const Tensor& dy) -> std::array<Tensor, 2> {
      const Tensor dx = apply_builtin(Recurrence{backwards(scan)}, dy, *links);
      if (!y) return {dx, {}};
      return {dx, mul0(but_first(scan.reversed ? *y : dx, scan.axis),
                       but_last(scan.reversed ? dx : *y, scan.axis))};
    };
  }
};

// total[t] = dy[t] + links[t] total[t + 1]
Tensor carried_back(const Tensor& dy, const Tensor& links, int axis) {
  return apply_builtin(Recurrence{{Kind::linear, axis, true}}, dy, links);
}

struct CumSum {
  static constexpr auto name = "cumsum";
  Scan scan;

  Tensor forward(const Tensor& x) const { return run_scan(name, scan, x, x); }
  auto pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return [scan = scan](const Tensor& dy) -> Tensor {
      return apply_builtin(CumSum{backwards(scan)}, dy);
    };
  }
};

Tensor running_products(const Tensor& x, int axis, bool balances);

// This and the next two save only their input, and run forward again.
struct CumProd {
  static constexpr auto name = "cumprod";
  int axis;
  bool balances;  // False if the factors are balanced already.

  Tensor forward(const Tensor& x) const { return run_scan(name, {Kind::product, axis}, x, x); }

  auto pullback(Capture& capture, const Tensor& x, const Tensor& /*y*/) const {
    return [rule = *this, x = capture.save(x)](const Tensor& dy) {
      if (const auto balanced = rule.balances ? balance(*x, rule.axis) : std::nullopt) {
        return rule.balanced_gradient(*x, *balanced, dy);
      }
      const auto [before, after] = rule.around(*x, dy);
      return mul0(after, before);
    };
  }

  // The two factors of each element's gradient.
  std::array<Tensor, 2> around(const Tensor& x, const Tensor& dy) const {
    return {shifted(running_products(x, axis, balances), axis),
            carried_back(dy, but_first(x, axis), axis)};
  }

  // Balancing passes through the size of the products, which may be out of range where the gradient
  // is not. So it serves only where one of the two factors is.
  Tensor balanced_gradient(const Tensor& x, const BalancedFactors& balanced,
                           const Tensor& dy) const {
    const auto is_normal = [](const Tensor& y) {
      return isfinite(y) && abs(y) >= std::numeric_limits<double>::min();
    };
    const auto [before, after] = around(cast(x, f64), cast(dy, f64));
    const auto [scaled_before, scaled_after] =
        CumProd{axis, false}.around(balanced.fractions, times_power_of_two(dy, balanced.totals));
    return cast(
        where(is_normal(untracked(before)) && is_normal(untracked(after)), mul0(after, before),
              times_power_of_two(mul0(scaled_after, scaled_before), -balanced.exponents)),
        x.dtype());
  }
};

Tensor running_products(const Tensor& x, int axis, bool balances) {
  return apply_builtin(CumProd{axis, balances}, x);
}

struct LogCumSumExp {
  static constexpr auto name = "logcumsumexp";
  int axis;

  Tensor forward(const Tensor& x) const { return run_scan(name, {Kind::log_sum_exp, axis}, x, x); }
  auto pullback(Capture& capture, const Tensor& x, const Tensor& /*y*/) const {
    return [axis = axis, x = capture.save(x)](const Tensor& dy) {
      // Each step splits its weight between the new element and the sum so far. They share a tie.
      const Program& share = static_program(
          name, 2, [](std::span<const Expr> in) { return sigmoid(fn::excess(in[0], in[1])); });
      const Tensor so_far = but_last(logcumsumexp(*x, axis), axis);
      const Tensor next = but_first(*x, axis);
      const Tensor own =
          join({name, x->shape(), x->dtype(), axis, {1}, 1}, {pointwise(share, next, so_far)});
      return mul0(carried_back(dy, pointwise(share, so_far, next), axis), own);
    };
  }
};

// For each element, the product of those before it on the last axis times that of those after it.
Tensor products_of_others(const Tensor& lanes) {
  const int last = lanes.dim() - 1;
  const auto before = [&](const Tensor& x) {
    return shifted(running_products(x, last, false), last);
  };
  return mul0(before(lanes), flip(before(flip(lanes, last)), last));
}

struct Prod {
  static constexpr auto name = "prod";
  const Reduction& over;

  Tensor forward(const Tensor& x) const {
    // Integers wrap around, and two factors have no partial product to leave the range.
    if (!is_floating_point(x.dtype()) || over.count <= 2) {
      return over.finish(over.fold(Fold::product, identity_program(), std::array{Argument::of(x)},
                                   x.shape(), x.dtype()));
    }
    const bool has_one_axis = std::has_single_bit(over.axes);
    const Tensor lanes = has_one_axis ? x : over.flatten(x);
    const int axis = has_one_axis ? std::countr_zero(over.axes) : lanes.dim() - 1;
    return over.finish(run_scan(name, {Kind::last_product, axis}, lanes, lanes));
  }

  auto pullback(Capture& capture, const Tensor& x, const Tensor& /*y*/) const {
    return [axes = over.axes, x = capture.save(x)](const Tensor& dy) {
      const Reduction over(name, x->shape(), axes, true);
      const Tensor others = others_in_range(over.flatten(*x));
      return cast(mul0(reshape(dy, over.kept), over.unflatten(others, x->shape())), x->dtype());
    };
  }

  static Tensor others_in_range(const Tensor& lanes) {
    const auto balanced = balance(lanes, lanes.dim() - 1);
    if (!balanced) return products_of_others(lanes);
    const Tensor total = slice(balanced->totals, -1, -1, lanes.size(-1));
    return times_power_of_two(products_of_others(balanced->fractions), total - balanced->exponents);
  }
};

Tensor as_number(const Tensor& x) { return cast(x, std::max(x.dtype(), i64)); }

int axis_of(const char* name, const Tensor& x, std::int64_t axis) {
  return checked_axis(name, axis, view_of(name, x).shape.rank());
}

Tensor product_of(const Tensor& x, const Reduction& over) {
  if (over.count == 0) return filled(over.shape, 1, std::max(x.dtype(), i64), x.device());
  if (!is_floating_point(x.dtype())) return apply_builtin(Prod{over}, as_number(x));

  // A broadcast axis is read once: it raises the products to a power, or else it stays broadcast.
  const Tensor distinct = without_repeats(x, 0);
  const Reduction once(over.name, distinct.shape(), over.axes, true);
  const Tensor products = apply_builtin(Prod{once}, distinct);
  return over.finish(expand_to(
      once.count == over.count ? products : pow(products, over.count / once.count), over.kept));
}

}  // namespace

Tensor cumsum(const Tensor& x, std::int64_t axis) {
  const CumSum rule{{Kind::sum, axis_of("cumsum", x, axis)}};
  return apply_builtin(rule, as_number(x));
}

Tensor cumprod(const Tensor& x, std::int64_t axis) {
  const int along = axis_of("cumprod", x, axis);
  if (x.numel() == 0) return as_number(x);
  return running_products(as_number(x), along, true);
}

Tensor logcumsumexp(const Tensor& x, std::int64_t axis) {
  const LogCumSumExp rule{axis_of("logcumsumexp", x, axis)};
  const Tensor real = as_real("logcumsumexp", x);
  return x.numel() == 0 ? real : apply_builtin(rule, real);
}

Tensor prod(const Tensor& x) { return product_of(x, {"prod", x}); }

Tensor prod(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return product_of(x, {"prod", x, axes, options.keepdim});
}

}  // namespace leangrad
