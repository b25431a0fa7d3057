#include "ops/table.hpp"

BOOST_FIXTURE_TEST_SUITE(distributions_bernoulli, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"logits", OF_X(dist::Bernoulli::from_logits(x[0]).log_prob(x[1] > 0)), 64, {{}, {}}},
      {"summed",
       OF_X(dist::Bernoulli::from_logits(x[0]).log_prob_sum(1.0 * (x[1] > 0))),
       64,
       {{}, {}}},
      {"probs",
       OF_X(dist::Bernoulli(x[0]).mask(x[1] < 1).log_prob_sum(x[1] > 0)),
       64,
       {{0.1, 0.9}, {}}},
  });
}

BOOST_AUTO_TEST_CASE(the_edges_of_the_support) {
  const dist::Bernoulli certain(lg::tensor({0.0, 1.0, 0x1p-100}));
  CHECK_VALUES(certain.log_prob(1), {-inf, 0, -69.314718055994531});
  CHECK_VALUES(certain.log_prob(0.0), {0, -inf, -0x1p-100});
  const auto of_probs = [](const Tensor& p) {
    return dist::Bernoulli(p).log_prob_sum(lg::tensor({0.0, 1.0}));
  };
  CHECK_VALUES(lg::grad(of_probs)(lg::tensor({0.0, 1.0})), {-1, 1});
}

BOOST_AUTO_TEST_CASE(logits_keep_their_tails) {
  const Tensor logits = lg::tensor({-inf, -800.0, 0.0, 40.0, inf});
  const auto f = [](const Tensor& x) { return dist::Bernoulli::from_logits(x).log_prob_sum(true); };
  const double tail = std::exp(-40.0);
  CHECK_VALUES(dist::Bernoulli::from_logits(logits).log_prob(1),
               {-inf, -800, -std::log(2.0), -tail, 0});
  CHECK_VALUES(lg::grad(f)(logits), {1, 1, 0.5, tail, 0});
  CHECK_VALUES(lg::hessian(f)(0.0), {-0.25});
  CHECK_VALUES(lg::hessian(f)(40.0), {-tail});
}

BOOST_AUTO_TEST_CASE(draws_have_the_right_frequency) {
  const Tensor logits = lg::tensor({-inf, std::log(3.0), inf});
  const Tensor frequency = lg::mean(dist::Bernoulli::from_logits(logits).sample(rng, 100'000), 0);
  CHECK_VALUES(frequency, {0, 0.75, 1}, 5 * std::sqrt(0.25 / 0.75 / 100'000));
  CHECK_VALUES(dist::Bernoulli::from_probs(lg::tensor({0.0, 1.0})).sample(rng), {0, 1});
}

BOOST_AUTO_TEST_CASE(what_is_invalid_is_named) {
  const dist::Bernoulli fair(0.5);
  CHECK_THROWS(DomainError, "Bernoulli: the value must be 0 or 1, got 0.5 at index [1]",
               fair.log_prob(lg::tensor({1.0, 0.5})));
  CHECK_THROWS(DomainError, "the value must be 0 or 1, got -1", fair.log_prob(-1));
  CHECK_THROWS(DomainError, "probs must be in [0, 1], got 1.5", dist::Bernoulli(1.5).log_prob(1));
  CHECK_THROWS(DomainError, "logits must not be NaN",
               dist::Bernoulli::from_logits(not_a_number).sample(rng));
  CHECK_THROWS(TypeError, "rsample needs a continuous family", fair.rsample(rng));
}

BOOST_AUTO_TEST_SUITE_END()
