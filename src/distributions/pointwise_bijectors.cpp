// The bijections of single numbers.
#include "autodiff/pointwise.hpp"
#include "distributions/bijector.hpp"
#include "distributions/formulas.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

struct Exp final : Bijector {
  Exp() : Bijector("ExpTransform", 0, {constraints::nonnegative}) {}

  Tensor forward(const Tensor& x) const override { return exp(x); }
  Tensor inverse(const Point& y) const override {
    return y.log.defined() ? y.log : log(y.value.tensor);
  }
  Tensor log_det(const Tensor& x) const override { return x; }
  void add_logs(const Tensor& x, Point& y) const override { y.log = x; }
};

struct Softplus final : Bijector {
  Softplus() : Bijector("SoftplusTransform", 0, {constraints::nonnegative}) {}

  Tensor forward(const Tensor& x) const override { return softplus(x); }
  Tensor inverse(const Point& y) const override {
    static const Program& program =
        define_program(name, 1, [](Exprs in) { return in[0] + log1mexp(-in[0]); });
    return pointwise(program, y.value.tensor);
  }
  Tensor log_det(const Tensor& x) const override { return logsigmoid(x); }
  void add_logs(const Tensor& x, Point& y) const override {
    static const Program& program = define_program(name, 1, [](Exprs in) {
      return where(in[0] < -20, in[0] - 0.5 * exp(in[0]), log(softplus(in[0])));
    });
    y.log = pointwise(program, x);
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

 private:
  template <Expr (Formulas::*formula)(Expr) const>
  Tensor run(const Tensor& x) const {
    static const Program& program = define_program(name, 3, [](Exprs in) {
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
  Held slope() const override { return parameters[1]; }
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
  Expr inverse(Expr y) const {
    return by_bounds(log(y - low) - log(high - y), log(y - low), log(high - y), y);
  }
  Expr log_det(Expr x) const {
    return by_bounds(log(high - low) + logsigmoid(x) + logsigmoid(-x), x, x, 0);
  }
};

struct Interval final : WithParameters<IntervalFormulas> {
  Interval(const Held& low, const Held& high)
      : WithParameters("IntervalTransform", 0,
                       constraints::interval(low.operand(), high.operand()).region(), {low, high}) {
    forward_shape({});
  }

  Tensor inverse(const Point& y) const override {
    return is_unit() && y.log_complement.defined() ? y.log - y.log_complement
                                                   : WithParameters::inverse(y);
  }
  void add_logs(const Tensor& x, Point& y) const override {
    if (!is_unit()) return;
    y.log = logsigmoid(x);
    y.log_complement = logsigmoid(-x);
  }
  void validate(const Tensor& mask) const override {
    if (!is_unit())
      require(name, "low", {"be below high", parameter(0) < parameter(1), parameter(0)}, mask);
  }
  Held slope() const override {
    return where(isinf(parameter(0)) && isfinite(parameter(1)), -1, 1);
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
