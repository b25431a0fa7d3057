#include "infer/mcmc/autocovariance.hpp"
#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(infer_diagnostics, Fixture)

// arviz_references.py prints the expected values, from ArviZ.
BOOST_AUTO_TEST_CASE(chains_that_have_not_mixed_match_arviz) {
  const Tensor i = lg::reshape(lg::arange(3 * 1001), {3, 1001});
  const Tensor noise = lg::sin(i * i);
  const lg::infer::Summary table =
      lg::infer::summary({{"apart", noise + i / 500}, {"slow", lg::sin(i / 150) + noise / 4}});
  const std::vector<std::vector<double>> expected = {
      {0.995517694125, 3.7223975578, 11.1316534603, 2.36434206772},
      {0.28062501398, 7.50014467869, 78.1072188604, 1.34170263254},
  };
  for (std::size_t k = 0; k < expected.size(); ++k) {
    const lg::infer::Summary::Row& row = table.rows.at(k);
    CHECK_VALUES(lg::tensor({row.mcse_mean, row.ess_bulk, row.ess_tail, row.r_hat}), expected[k],
                 1e-9);
  }
}

BOOST_AUTO_TEST_CASE(the_transform_gives_the_direct_sums_at_every_lag) {
  for (const std::size_t length : {1, 2, 3, 16, 17, 100}) {
    const std::vector<double> x = lg::randn(rng, 4 * length).to_vector();
    std::vector<double> direct(length);
    for (std::size_t t = 0; t < x.size(); ++t) {
      for (std::size_t lag = 0; t % length + lag < length; ++lag) direct[lag] += x[t] * x[t + lag];
    }
    CHECK_AGREES(lg::tensor(lg::detail::lagged_products(x, length)), lg::tensor(direct));
  }
}

BOOST_AUTO_TEST_SUITE_END()
