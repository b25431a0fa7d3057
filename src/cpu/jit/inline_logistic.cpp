#include "cpu/jit/inline_logistic.hpp"

#include <numbers>
#include <span>
#include <vector>

#include "cpu/log_two.hpp"
#include "kernel/special/polynomial_coefficients.hpp"

namespace leangrad::detail {
namespace {

class Logistic {
 public:
  explicit Logistic(BodyBuilder& build) : build_(build) {}

  int decay(int x) {
    constexpr double shifter = exponent_shifter<double>;
    const int t = op(min, number(exp_underflow<double>), build_.result_of(Opcode::abs, x, x, x));
    const int shifted = op(mul_add, t, number(-std::numbers::log2e), number(shifter));
    const int n = op(sub, number(shifter), shifted);
    const int r = op(mul_add, n, number(log_two_low<double>),
                     op(mul_sub, n, number(log_two_high<double>), t));
    return op(mul, polynomial(coefficients::scaled_exp.f64, r), op(low_bits_as_exponent, shifted));
  }

  int softplus_given(int x, int e) {
    const int halves = op(less, number(std::numbers::sqrt2 - 1), e);
    const int f = op(blend, halves, op(mul_sub, e, number(0.5), number(0.5)), e);
    const int u = op(div, f, op(mul_add, f, number(0.5), number(1)));
    const int offset =
        op(add, op(bit_and, halves, number(std::numbers::ln2)), op(max, x, number(0)));
    return op(mul_add, u, polynomial(coefficients::atanh_ratio.f64, op(mul, u, u)), offset);
  }

  int sigmoid_given(int x, int e) {
    return op(div, op(blend, op(less, x, number(0)), e, number(1)), op(add, e, number(1)));
  }

 private:
  using enum MachineOp::Kind;

  int number(double value) { return build_.number(value); }
  int op(MachineOp::Kind kind, int a, int b = MachineOp::none, int c = MachineOp::none) {
    return build_.op(kind, a, b, c);
  }

  // Estrin's scheme has a short chain. The constant term comes last, so that only it rounds much.
  int polynomial(std::span<const double> highest_first, int x) {
    std::vector<int> terms;
    for (auto c = highest_first.rbegin() + 1; c != highest_first.rend(); ++c)
      terms.push_back(number(*c));
    for (int power = x; terms.size() > 1; power = op(mul, power, power)) {
      for (std::size_t i = 0; i < terms.size(); i += 2)
        terms[i / 2] = i + 1 < terms.size() ? op(mul_add, power, terms[i + 1], terms[i]) : terms[i];
      terms.resize((terms.size() + 1) / 2);
    }
    return op(mul_add, x, terms[0], number(highest_first.back()));
  }

  BodyBuilder& build_;
};

}  // namespace

int inline_logistic(BodyBuilder& build, Opcode opcode, int a, int b) {
  Logistic steps(build);
  if (opcode == Opcode::decay) return steps.decay(a);
  return opcode == Opcode::softplus_given ? steps.softplus_given(a, b) : steps.sigmoid_given(a, b);
}

}  // namespace leangrad::detail
