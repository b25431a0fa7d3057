// Stan Math's reverse mode. Usage: stan_peer WORKLOAD...
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <stan/math.hpp>

#include "harness.h"

namespace {

namespace sm = stan::math;
using Eigen::VectorXd;
using sm::var;
using VectorOfVars = Eigen::Matrix<var, Eigen::Dynamic, 1>;
using VarOfVector = sm::var_value<VectorXd>;

// Times f(x) and its gradient in x. Built outside the timed scope, x costs no copy per call.
template <class Variable, class F>
void measure(const std::string& workload, const char* form, const VectorXd& input, const F& f) {
  Variable x = input;
  double value = 0;
  const double seconds = harness::seconds_per_call([&] {
    const sm::nested_rev_autodiff scope;
    x.adj().setZero();
    var result = f(x);
    result.grad();
    value = result.val();
  });
  harness::report(workload, "Stan", form, seconds, value, x.adj().sum());
  sm::recover_memory();
}

VectorXd sines(int n, double frequency) {
  return VectorXd::NullaryExpr(n, [=](Eigen::Index i) { return std::sin(frequency * i); });
}

void masked_normal(const std::string& workload, int n) {
  const VectorXd y = 3 * sines(n, 1);
  const Eigen::Array<bool, Eigen::Dynamic, 1> observed = sines(n, 0.7).array() > -0.9;
  const VectorXd start{{0.5, 2.0}};

  // Stan has no masks, so each call gathers the observed points. Short blocks stay in the cache.
  const auto gathered = [&](int block) {
    return [&, block](const VectorOfVars& theta) {
      VectorXd kept(block);
      var total = 0;
      for (int first = 0; first < n; first += block) {
        int count = 0;
        for (int i = first, end = std::min(first + block, n); i < end; ++i) {
          kept[count] = y[i];
          count += observed[i];
        }
        total += sm::normal_lpdf<false>(kept.head(count), theta[0], theta[1]);
      }
      return total;
    };
  };
  measure<VectorOfVars>(workload, "library, gathered", start, gathered(n));
  measure<VectorOfVars>(workload, "library, gathered in blocks", start, gathered(1024));
  measure<VectorOfVars>(workload, "formula, var_value", start, [&](const VectorOfVars& theta) {
    const VectorXd weight = observed.cast<double>();
    const VarOfVector r = sm::elt_multiply(weight, sm::subtract(VarOfVector(y), theta[0]));
    return -0.5 * sm::dot_self(r) / sm::square(theta[1]) -
           weight.sum() * (sm::log(theta[1]) + sm::HALF_LOG_TWO_PI);
  });
}

void bernoulli_logit(const std::string& workload, int n) {
  const VectorXd logits = 3 * sines(n, 1);
  const Eigen::VectorXi outcomes = (sines(n, 1.7).array() > 0).cast<int>();
  const std::vector<int> k(outcomes.begin(), outcomes.end());
  const VectorXd weight = outcomes.cast<double>();

  const auto library = [&](const auto& x) { return sm::bernoulli_logit_lpmf<false>(k, x); };
  measure<VectorOfVars>(workload, "library", logits, library);
  measure<VarOfVector>(workload, "library, var_value", logits, library);
  measure<VarOfVector>(workload, "formula, var_value", logits, [&](const VarOfVector& x) {
    return sm::dot_product(weight, x) - sm::sum(sm::log1p_exp(x));
  });
  // Overflows for large logits, which these inputs do not have.
  measure<VarOfVector>(workload, "unguarded, var_value", logits, [&](const VarOfVector& x) {
    return sm::dot_product(weight, x) - sm::sum(sm::log(sm::add(1.0, sm::exp(x))));
  });
}

VectorXd positive_sines(int n, double frequency) { return 3 + 2.5 * sines(n, frequency).array(); }

// The parameter of each point comes first in x, and then the shared ones.
void student_t(const std::string& workload, int n) {
  const VectorXd y = positive_sines(n, 1.7);
  VectorXd x(n + 2);
  x << positive_sines(n, 1), 4, 2;
  measure<VarOfVector>(workload, "library, var_value", x, [&](const VarOfVector& p) {
    return sm::student_t_lpdf<false>(y, var(p(n)), p.head(n), var(p(n + 1)));
  });
}

void gamma_rates(const std::string& workload, int n) {
  const VectorXd y = positive_sines(n, 1.7);
  VectorXd x(n + 1);
  x << positive_sines(n, 1), 4;
  measure<VarOfVector>(workload, "library, var_value", x, [&](const VarOfVector& p) {
    return sm::gamma_lpdf<false>(y, var(p(n)), p.head(n));
  });
}

void poisson(const std::string& workload, int n) {
  const Eigen::VectorXi counts = (2 * positive_sines(n, 1.7).array() - 1).floor().cast<int>();
  const std::vector<int> k(counts.begin(), counts.end());
  measure<VarOfVector>(workload, "library, var_value", positive_sines(n, 1),
                       [&](const VarOfVector& rate) { return sm::poisson_lpmf<false>(k, rate); });
}

}  // namespace

int main(int argc, char** argv) {
  return harness::main(argc, argv,
                       {{"masked_normal", masked_normal},
                        {"bernoulli_logit", bernoulli_logit},
                        {"student_t", student_t},
                        {"gamma_rates", gamma_rates},
                        {"poisson", poisson}});
}
