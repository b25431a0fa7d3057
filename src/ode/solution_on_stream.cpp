// A solve as one rule of a stream.
#include <memory>
#include <utility>

#include "ode/adjoint.hpp"
#include "ode/sensitivities.hpp"

namespace leangrad::detail {
namespace ode {
namespace {

/// Keeps the Jacobian that forward sensitivities gave.
template <class S>
class StoredJacobian final : public RuleOf<S> {
 public:
  explicit StoredJacobian(const CountedArray<S>& jacobian) : jacobian_(*jacobian) {
    this->own_bytes = sizeof(*this);
    Stream::current<S>().hold(*this, jacobian.owner());
  }

  void pull(std::span<const S> dy, std::span<S> dx) const override {
    std::ranges::fill(dx, S());
    for (std::size_t i = 0; i < dy.size(); ++i) {
      if (is_zero(dy[i])) continue;
      for (std::size_t j = 0; j < dx.size(); ++j)
        dx[j] += product0(dy[i], jacobian_[i * dx.size() + j]);
    }
  }

  void push(std::span<const S> dx, std::span<S> dy) const override {
    std::ranges::fill(dy, S());
    for (std::size_t i = 0; i < dy.size(); ++i) {
      for (std::size_t j = 0; j < dx.size(); ++j)
        dy[i] += product0(dx[j], jacobian_[i * dx.size() + j]);
    }
  }

 private:
  std::span<const S> jacobian_;
};

/// Keeps the inputs, and solves again for each product with the Jacobian.
template <class S>
class SolvedAgain final : public RuleOf<S> {
 public:
  SolvedAgain(OdeProblem problem, std::span<const S> x, std::vector<std::size_t> varying,
              std::span<const S> y)
      : problem_(std::move(problem)), varying_(std::move(varying)) {
    this->own_bytes =
        sizeof(*this) + problem_.rhs->bytes() + varying_.capacity() * sizeof(std::size_t);
    const CountedArray<S> inputs(ode::name, x.size());
    const CountedArray<double> witness(ode::name, witness_size(problem_));
    std::ranges::copy(x, (*inputs).begin());
    write_witness(problem_, values_of(x), values_of(y.last(problem_.states)), *witness);
    Stream::current<S>().hold(*this, inputs.owner());
    Stream::current<S>().hold(*this, witness.owner());
    x_ = *inputs;
    witness_ = *witness;
  }

  void pull(std::span<const S> dy, std::span<S> dx) const override {
    require_unchanged(problem_, values_of(x_), witness_);
    solve_adjoint(problem_, x_, varying_, dy, dx);
  }

  void push(std::span<const S> dx, std::span<S> dy) const override {
    if constexpr (Active<S>) {
      RuleOf<S>::push(dx, dy);
    } else {
      require_unchanged(problem_, x_, witness_);
      std::vector<double> y(dy.size());
      solve_forward<double>(problem_, x_, {direction_of(problem_, varying_, dx)}, y, dy);
    }
  }

 private:
  OdeProblem problem_;
  std::vector<std::size_t> varying_;
  std::span<const S> x_;
  std::span<const double> witness_;
};

template <class S>
std::vector<reals::Taped<S>> record_solution(const OdeProblem& problem,
                                             const std::vector<reals::Taped<S>>& x) {
  using Rule = ChainRule<reals::Taped<S>>;
  std::vector<S> inners;
  inners.reserve(x.size());
  std::vector<std::size_t> varying;
  for (std::size_t j = 0; j < x.size(); ++j) {
    Rule::require_usable(x[j]);
    inners.push_back(inner(x[j]));
    if (has_derivative(x[j])) varying.push_back(j);
  }
  if (Active<S>) require_constant_times(problem, varying);

  std::vector<S> y(problem.outputs());
  std::unique_ptr<RuleOf<S>> rule;
  const bool is_adjoint = takes_adjoint(problem, varying.size());
  if (is_adjoint || y.empty()) {
    solve_forward<S>(problem, inners, {}, y, {});
    if (y.empty()) return {};
    rule = std::make_unique<SolvedAgain<S>>(problem, inners, varying, y);
  } else {
    const CountedArray<S> jacobian(name, y.size() * varying.size());
    solve_forward<S>(problem, inners, unit_directions(problem, varying), y, *jacobian);
    rule = std::make_unique<StoredJacobian<S>>(jacobian);
  }
  rule->name = name;
  rule->outputs = y.size();
  rule->has_forward_form = !is_adjoint || !Active<S>;
  Stream& stream = Stream::current<S>();
  stream.reserve_operands(*rule, varying.size());
  auto link = rule->linker();
  for (const std::size_t j : varying) link(x[j]);
  return converted<reals::Taped<S>>(
      y, [node = stream.add_rule(std::move(rule))](const S& output) mutable {
        return Rule::at_node(output, take_node(node));
      });
}

}  // namespace
}  // namespace ode

std::vector<Real> recorded_solution(const OdeProblem& problem, const std::vector<Real>& x) {
  return ode::record_solution(problem, x);
}

std::vector<Dual> recorded_solution(const OdeProblem& problem, const std::vector<Dual>& x) {
  return ode::record_solution(problem, x);
}

}  // namespace leangrad::detail
