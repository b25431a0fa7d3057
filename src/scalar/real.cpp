// The arithmetic that is not inline: rare cases of Real, and all of Dual.
#include "core/fail.hpp"
#include "leangrad/scalar/elementary.hpp"

namespace leangrad {
namespace detail {

NodeId record_extreme(NodeId node, double slope, double partial) {
  if (!are_current(node, node)) throw_foreign_real();
  if (partial == 0) return no_node;
  // The product may have overflowed, so its factors are recorded apart.
  const NodeId scaled = slope == 1 ? node : record(node, slope, node, 0);
  return record(scaled, partial, scaled, 0);
}

void throw_blue_norm_at_zero() {
  fail<TapeError>("blueNorm",
                  "Eigen's formula has no second derivative where an element is zero. Use norm() "
                  "or hypotNorm()");
}

Real ChainRule::of(double value, std::span<const Real> operands, std::span<const double> partials) {
  Real total = value;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    total = of(value, total, 1, operands[i], partials[i]);
  }
  return total;
}

namespace {

const Real& primal(const Dual& x) { return ChainRule::primal(x); }
const Real& tangent(const Dual& x) { return ChainRule::tangent(x); }

}  // namespace

Dual dual_sum(const Dual& a, const Dual& b) {
  return ChainRule::pair(primal(a) + primal(b), tangent(a) + tangent(b));
}

Dual dual_difference(const Dual& a, const Dual& b) {
  return ChainRule::pair(primal(a) - primal(b), tangent(a) - tangent(b));
}

Dual dual_product(const Dual& a, const Dual& b) {
  return ChainRule::pair(primal(a) * primal(b),
                         mul0(tangent(a), primal(b)) + mul0(primal(a), tangent(b)));
}

Dual dual_quotient(const Dual& a, const Dual& b) {
  const Real y = primal(a) / primal(b);
  return ChainRule::pair(y, mul0(tangent(a) - mul0(y, tangent(b)), 1 / primal(b)));
}

}  // namespace detail

Dual reals::operator-(const Dual& a) {
  return detail::ChainRule::pair(-detail::primal(a), -detail::tangent(a));
}

Dual::operator Real() const {
  if (!is_constant()) {
    detail::fail<TapeError>("Dual",
                            "for a second derivative the function must be generic in its number "
                            "type, but it turns a Dual into a Real");
  }
  return primal_;
}

}  // namespace leangrad
