#include <algorithm>

#include "support.hpp"

namespace {

// The Kolmogorov-Smirnov distance times sqrt(n). It is over 1.95 once in a thousand.
template <class Cdf>
double scaled_distance(const Tensor& draws, Cdf cdf) {
  std::vector<double> sorted = draws.to_vector();
  std::ranges::sort(sorted);
  const auto n = static_cast<double>(sorted.size());
  double worst = 0;
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    worst = std::max(worst, std::abs(cdf(sorted[i]) - static_cast<double>(i) / n));
  }
  return worst * std::sqrt(n);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(random_generator, Fixture)

BOOST_AUTO_TEST_CASE(the_first_draws_are_philox_known_answer) {
  // Random123's test vector for a zero counter and key, cut to 53 bits.
  lg::Generator zero(0);
  CHECK_VALUES(lg::rand(zero, 2),
               {(0x6627e8d5e169c58dULL >> 11U) * 0x1p-53, (0xbc57ac4c9b00dbd8ULL >> 11U) * 0x1p-53},
               0);
}

BOOST_AUTO_TEST_CASE(draws_fit_their_distributions) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensor normal = lg::randn(rng, {25'000, 2}, {.dtype = dtype});
    BOOST_CHECK_LT(
        scaled_distance(normal, [](double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }), 1.95);
    BOOST_CHECK_LT(
        scaled_distance(lg::rand(rng, 50'000, {.dtype = dtype}), [](double x) { return x; }), 1.95);
    BOOST_CHECK_SMALL(lg::mean(lg::select(normal, 1, 0) * lg::select(normal, 1, 1)).item(),
                      5 / std::sqrt(25'000.0));
  }
}

BOOST_AUTO_TEST_CASE(each_call_advances_by_one) {
  lg::Generator copy = rng;
  const Tensor first = lg::randn(rng, 1000);
  CHECK_AGREES(lg::randn(copy, 3), lg::slice(first, 0, 0, 3), 0);
  CHECK_AGREES(lg::rand(copy, 3), lg::rand(rng, 3), 0);
  BOOST_CHECK_NE(lg::randn(rng, {}).item(), first[0].item());
  BOOST_CHECK_EQUAL(lg::rand(rng, 0).numel(), 0);
  CHECK_THROWS(TypeError, "rand: the dtype must be f32 or f64, got i64",
               lg::rand(rng, 1, {.dtype = lg::i64}));
  BOOST_CHECK_EQUAL(rng.calls(), 4);
}

BOOST_AUTO_TEST_SUITE_END()
