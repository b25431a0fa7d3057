// The bijections of single numbers.
#include <algorithm>
#include <array>
#include <memory>

#include "autodiff/rules/pointwise.hpp"
#include "distributions/base/cut.hpp"
#include "distributions/base/formulas.hpp"
#include "distributions/bijectors/bijector.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

Tensor log_of(const Point& y) {
  return y.lower.log.defined() ? y.log_above(0.0) : log(y.value.tensor);
}

struct Exp final : Bijector {
  Exp() : Bijector("ExpTransform", 0, {constraints::nonnegative}) {}

  Tensor forward(const Tensor& x) const override { return exp(x); }
  Tensor inverse(const Point& y) const override { return log_of(y); }
  Tensor log_det(const Tensor& x) const override { return x; }
  void add_logs(const Tensor& x, Point& y) const override { y.lower = {0.0, x}; }
};

struct Softplus final : Bijector {
  Softplus() : Bijector("SoftplusTransform", 0, {constraints::nonnegative}) {}

  Tensor forward(const Tensor& x) const override { return softplus(x); }
  Tensor inverse(const Point& y) const override {
    const Program& program = static_program(name, 2, [](Exprs in) {
      return in[0] + where(in[0] < 1e-9, in[1] - 0.5 * in[0], log1mexp(-in[0]));
    });
    return pointwise(program, y.value.tensor, log_of(y));
  }
  Tensor log_det(const Tensor& x) const override { return logsigmoid(x); }
  void add_logs(const Tensor& x, Point& y) const override {
    const Program& program = static_program(name, 1, [](Exprs in) {
      return where(in[0] < -20, in[0] - 0.5 * exp(in[0]), log(softplus(in[0])));
    });
    y.lower = {0.0, pointwise(program, x)};
  }
  std::optional<std::pair<Held, Held>> shift_and_scale(const Region& /*from*/) const override {
    return std::nullopt;
  }
};

// A bijector whose three functions are formulas of a value and two parameters.
template <class Formulas>
struct WithParameters : Bijector {
  using Bijector::Bijector;

  Tensor forward(const Tensor& x) const final { return run<&Formulas::forward>(x); }
  Tensor inverse(const Point& y) const override { return run<&Formulas::inverse>(y.value.tensor); }
  Tensor log_det(const Tensor& x) const final { return run<&Formulas::log_det>(x); }

  Tensor parameter(std::size_t i) const { return tensor_for(parameters[i], f64); }
  std::array<Held, 2> parameters_after(const Cut& cut) const {
    std::array<Held, 2> both{parameters[0], parameters[1]};
    for (Held& each : both) cut(each.tensor);
    return both;
  }

  template <Expr (Formulas::*formula)(Expr) const>
  Tensor run(const Tensor& x) const {
    const Program& program = static_program(name, 3, [](Exprs in) {
      return (Formulas{in[1], in[2]}.*formula)(in[0]);
    });
    return pointwise(program, x, parameters[0].operand(), parameters[1].operand());
  }
};

struct AffineFormulas {
  Expr loc, scale;

  Expr forward(Expr x) const { return loc + scale * x; }
  Expr inverse(Expr y) const { return (y - loc) / scale; }
  Expr log_det(Expr /*x*/) const { return log(abs(scale)); }
};

struct Affine final : WithParameters<AffineFormulas> {
  Affine(const Held& loc, const Held& scale)
      : WithParameters("AffineTransform", 0, {}, {loc, scale}) {
    forward_shape({});
  }

  void validate(const Tensor& mask) const override {
    const Tensor scale = parameter(1);
    require(name, "loc", Region{constraints::finite}, parameter(0), mask);
    require(name, "scale", {"be finite and not 0", isfinite(scale) && scale != 0, scale}, mask);
  }
  Tensor validity() const override {
    return isfinite(parameter(0)) && isfinite(parameter(1)) && parameter(1) != 0;
  }
  bool is_affine() const override { return true; }
  Held slope() const override { return parameters[1]; }
  std::shared_ptr<const Bijector> with_parameters(const Cut& cut) const override {
    const auto [loc, scale] = parameters_after(cut);
    return std::make_shared<const Affine>(loc, scale);
  }

  // The coordinate is a log-odds between two ends, and the logarithm of the distance from one.
  std::optional<std::pair<Held, Held>> shift_and_scale(const Region& from) const override {
    if (from.kind != Region::Kind::box) return std::nullopt;
    // Numbers stay numbers, so that they can still meet a tensor on any device.
    const bool has_tensors = std::ranges::any_of(
        std::array{parameters[0].tensor, parameters[1].tensor, from.low, from.high},
        &Tensor::defined);
    const DeviceScope scope(has_tensors ? default_device() : cpu());
    const Tensor has_low = isfinite(tensor_for(from.lowest(), f64));
    const Tensor has_high = isfinite(tensor_for(from.highest(), f64));
    const auto by_ends = [&](const auto& two, const auto& one, const Tensor& none) {
      const Tensor chosen = where(has_low && has_high, two, where(has_low || has_high, one, none));
      return has_tensors ? Held(chosen) : Held(chosen.item());
    };
    return std::pair(by_ends(0.0, log(abs(parameter(1))), parameter(0)),
                     by_ends(sign(parameter(1)), 1.0, parameter(1)));
  }
};

struct Restated final : Bijector {
  Restated(std::shared_ptr<const Bijector> of, const Held& shift, const Held& scale)
      : Bijector(of->name, 0, {}), original(std::move(of)), affine(shift, scale) {
    parameters = original->parameters;
  }

  // The result has the dtype that the original would give.
  Tensor forward(const Tensor& x) const override { return cast(affine.forward(x), x.dtype()); }
  Tensor inverse(const Point& y) const override {
    return cast(affine.inverse(y), y.value.tensor.dtype());
  }
  Tensor log_det(const Tensor& x) const override { return cast(affine.log_det(x), x.dtype()); }
  void validate(const Tensor& mask) const override { original->validate(mask); }
  Tensor validity() const override { return original->validity(); }
  bool is_affine() const override { return true; }
  Held slope() const override { return affine.slope(); }
  std::optional<std::pair<Held, Held>> shift_and_scale(const Region& /*from*/) const override {
    return std::nullopt;
  }
  std::shared_ptr<const Bijector> with_parameters(const Cut& cut) const override {
    const auto [shift, scale] = affine.parameters_after(cut);
    return std::make_shared<const Restated>(original->with_parameters(cut), shift, scale);
  }

  std::shared_ptr<const Bijector> original;
  Affine affine;
};

struct IntervalFormulas {
  Expr low, high;

  Expr by_bounds(Expr two, Expr only_low, Expr only_high, Expr none) const {
    return where(low > -infinity, where(high < infinity, two, only_low),
                 where(high < infinity, only_high, none));
  }
  // Measuring from the nearer bound keeps the distance to it.
  Expr forward(Expr x) const {
    const Expr between =
        where(x < 0, low + (high - low) * sigmoid(x), high - (high - low) * sigmoid(-x));
    return by_bounds(between, low + exp(x), high - exp(x), x);
  }
  Expr inverse(Expr y) const { return from_gaps(y, log(y - low), log(high - y)); }
  Expr from_gaps(Expr y, Expr lower, Expr upper) const {
    return by_bounds(lower - upper, lower, upper, y);
  }
  Expr log_det(Expr x) const {
    return by_bounds(log(high - low) + logsigmoid(x) + logsigmoid(-x), x, x, 0);
  }
  // The logarithms of the distances from the bounds, where those are finite.
  Expr log_lower_gap(Expr x) const { return by_bounds(log(high - low) + logsigmoid(x), x, x, 0); }
  Expr log_upper_gap(Expr x) const { return by_bounds(log(high - low) + logsigmoid(-x), x, x, 0); }
};

struct Interval final : WithParameters<IntervalFormulas> {
  Interval(const Held& low, const Held& high)
      : WithParameters("IntervalTransform", 0,
                       constraints::interval(low.operand(), high.operand()).region(), {low, high}) {
    forward_shape({});
  }

  Tensor inverse(const Point& y) const override {
    const Program& program = static_program(name, 5, [](Exprs in) {
      return IntervalFormulas{in[3], in[4]}.from_gaps(in[0], in[1], in[2]);
    });
    if (!y.has_gaps()) return WithParameters::inverse(y);
    return pointwise(program, y.value.tensor, y.log_above(parameters[0]),
                     y.log_below(parameters[1]), parameters[0].operand(), parameters[1].operand());
  }
  void add_logs(const Tensor& x, Point& y) const override {
    if (!is_identical(parameters[0], -infinity))
      y.lower = {parameters[0],
                 is_unit() ? logsigmoid(x) : run<&IntervalFormulas::log_lower_gap>(x)};
    if (!is_identical(parameters[1], infinity))
      y.upper = {parameters[1],
                 is_unit() ? logsigmoid(-x) : run<&IntervalFormulas::log_upper_gap>(x)};
  }
  Tensor validity() const override { return parameter(0) < parameter(1); }
  void validate(const Tensor& mask) const override {
    if (!is_unit()) require(name, "low", {"be below high", validity(), parameter(0)}, mask);
  }
  Held slope() const override {
    return where(isinf(parameter(0)) && isfinite(parameter(1)), -1, 1);
  }
  std::shared_ptr<const Bijector> with_parameters(const Cut& cut) const override {
    const auto [low, high] = parameters_after(cut);
    return std::make_shared<const Interval>(low, high);
  }

 private:
  bool is_unit() const { return codomain.domain.low == 0 && codomain.domain.high == 1; }
};

}  // namespace

ExpTransform::ExpTransform() : Transform(chain_of<Exp>()) {}

SoftplusTransform::SoftplusTransform() : Transform(chain_of<Softplus>()) {}

AffineTransform::AffineTransform(const Operand& loc, const Operand& scale)
    : Transform(chain_of<Affine>(Held("AffineTransform", loc), Held("AffineTransform", scale))) {}

IntervalTransform::IntervalTransform(const Operand& low, const Operand& high)
    : Transform(
          chain_of<Interval>(Held("IntervalTransform", low), Held("IntervalTransform", high))) {}

}  // namespace leangrad::distributions

leangrad::detail::Chain leangrad::detail::restated(std::shared_ptr<const Bijector> original,
                                                   const Held& shift, const Held& scale) {
  return {{{std::make_shared<const distributions::Restated>(std::move(original), shift, scale)}}};
}
