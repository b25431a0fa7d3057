// A parameter at its bound makes a mass exactly zero. What is made of it still has derivatives.
#include "support.hpp"

namespace {

using In = const Tensor&;
using Curve = std::function<Tensor(In)>;

void check_derivatives(const Curve& f, double at, double slope, double curvature) {
  CHECK_VALUES(lg::stack({lg::grad(f)(at), lg::grad(lg::grad(f))(at)}), {slope, curvature});
}

// Against one-sided differences of the values, from `at` toward `at + side`.
void check_one_sided(const Curve& f, double at, double side) {
  const double h = 1e-4 * side;
  std::array<double, 4> y{};
  for (int i = 0; i < 4; ++i) y.at(i) = f(lg::scalar(at + i * h)).item();
  const double slope = (-11 * y[0] + 18 * y[1] - 9 * y[2] + 2 * y[3]) / (6 * h);
  const double curvature = (2 * y[0] - 5 * y[1] + 4 * y[2] - y[3]) / (h * h);
  BOOST_CHECK_SMALL(lg::grad(f)(at).item() - slope, 1e-5 * (1 + std::abs(slope)));
  BOOST_CHECK_SMALL(lg::grad(lg::grad(f))(at).item() - curvature, 1e-3 * (1 + std::abs(curvature)));
}

dist::Distribution mixture_of(const dist::Distribution& components) {
  return dist::MixtureSameFamily(dist::Categorical(lg::tensor({0.3, 0.7})), components);
}

// The first component is at `t`.
Tensor pair_of(In t) { return lg::stack({t, lg::scalar(0.4)}); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributions_boundary, Fixture)

BOOST_AUTO_TEST_CASE(a_cdf_of_zero_or_one_has_two_derivatives) {
  check_derivatives([](In p) { return dist::Binomial(5, p).cdf(4); }, 1, -5, -20);
  check_derivatives([](In p) { return dist::Binomial(5, p).cdf(3); }, 1, 0, 20);
  check_derivatives([](In p) { return dist::Binomial(5, p).cdf(1); }, 0, 0, -20);
  check_derivatives([](In rate) { return dist::Poisson(rate).cdf(1); }, 0, 0, -1);
  check_derivatives([](In p) { return dist::NegativeBinomial(3.0, p).cdf(1); }, 0, 0, -12);
  check_derivatives([](In p) { return dist::Geometric(p).cdf(1); }, 1, 0, -2);
  for (const int k : {0, 1}) {
    check_one_sided(
        [=](In w) { return dist::Categorical(w * lg::eye(3)[0] + lg::arange(3)).cdf(k); }, 0, 1);
  }
  CHECK_VALUES(lg::grad([](In r) { return dist::NegativeBinomial(r, 0.5).cdf(1); })(0.0),
               {not_a_number});
}

BOOST_AUTO_TEST_CASE(a_component_without_mass_moves_its_mixture) {
  struct Case {
    dist::Distribution (*make)(In t);
    double at;
    int most;
  };
  for (const Case& each : std::initializer_list<Case>{
           {[](In t) { return mixture_of(dist::Bernoulli(pair_of(t))); }, 0, 1},
           {[](In t) { return mixture_of(dist::Binomial(3, pair_of(t))); }, 1, 3},
           {[](In t) { return mixture_of(dist::Poisson(pair_of(t))); }, 0, 3},
           {[](In t) { return mixture_of(dist::Geometric(pair_of(t))); }, 1, 2},
           {[](In t) { return mixture_of(dist::NegativeBinomial(2.5, pair_of(t))); }, 0, 2},
           {[](In t) {
              return mixture_of(dist::NegativeBinomial::from_mean_dispersion(pair_of(t), 2.5));
            },
            0, 2},
           {[](In t) {
              return mixture_of(dist::Categorical(lg::stack({pair_of(t), lg::ones(2)}, -1)));
            },
            0, 1},
           {[](In t) { return mixture_of(dist::ZeroInflated(dist::Poisson(pair_of(t)), 0.2)); }, 0,
            2},
           {[](In t) { return mixture_of(dist::ZeroInflated(dist::Poisson(0.5), pair_of(t))); }, 1,
            1},
           {[](In t) -> dist::Distribution {
              return dist::ZeroInflated(dist::Binomial(2, t), 0.3);
            },
            1, 0}}) {
    for (int k = 0; k <= each.most; ++k) {
      BOOST_TEST_CONTEXT(each.make(lg::scalar(0.5)).mean() << " at " << k) {
        check_one_sided([&](In t) { return each.make(t).log_prob(k); }, each.at, 1 - 2 * each.at);
        check_one_sided([&](In t) { return each.make(t).cdf(k); }, each.at, 1 - 2 * each.at);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(so_does_one_of_vectors) {
  const auto table = [](In t) {
    return lg::unsqueeze(pair_of(t), -1) * lg::tensor({1.0, 2.0, 0.0}) +
           lg::tensor({0.0, 0.0, 0.5});
  };
  for (const Tensor& x : {lg::tensor({1.0, 0.0, 1.0}), lg::tensor({1.0, 1.0, 0.0})}) {
    check_one_sided(
        [&](In t) { return mixture_of(dist::Bernoulli(table(t)).to_event(1)).log_prob(x); }, 0, 1);
    check_one_sided([&](In t) { return mixture_of(dist::Multinomial(2, table(t))).log_prob(x); }, 0,
                    1);
  }
}

BOOST_AUTO_TEST_CASE(a_mixture_of_vectors_keeps_no_term_for_each_element) {
  const Tensor x = dist::Bernoulli(0.5).sample(rng, {200, 100});
  lg::Tape tape;
  const Tensor probs = tape.watch(lg::rand(rng, {2, 100}));
  const Tensor total = mixture_of(dist::Bernoulli(probs).to_event(1)).log_prob_sum(x);
  BOOST_CHECK_LT(tape.memory().saved_bytes, 200 * 100 * 8 + 200 * 2 * 8 * 16);
}

// p log(p) falls from zero without bound.
BOOST_AUTO_TEST_CASE(a_divergence_from_certainty_is_steep) {
  const auto slope = [](const Curve& f, double at) { return lg::grad(f)(at); };
  CHECK_VALUES(
      slope([](In p) { return kl_divergence(dist::Bernoulli(p), dist::Bernoulli(0.5)); }, 0),
      {-inf});
  CHECK_VALUES(
      slope([](In rate) { return kl_divergence(dist::Poisson(rate), dist::Poisson(2.0)); }, 0),
      {-inf});
  const dist::Categorical even(lg::ones(2));
  CHECK_VALUES(slope([&](In w) { return kl_divergence(dist::Categorical(pair_of(w)), even); }, 0),
               {-inf});
  CHECK_VALUES(
      slope([&](In t) { return kl_divergence(dist::Categorical::from_logits(pair_of(t)), even); },
            -inf),
      {0});
  CHECK_VALUES(
      slope([](In q) { return kl_divergence(dist::Bernoulli(0.0), dist::Bernoulli(q)); }, 0), {1});
}

BOOST_AUTO_TEST_SUITE_END()
