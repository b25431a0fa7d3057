// Streams that are long enough to leave the head of a sweep's pages, against forward mode.
#include <random>

#include "scalar/generic.hpp"

namespace {

// It has every kind of statement, with operands from one node back to the first, and results all
// along.
template <class T>
std::vector<T> tangle(const std::vector<T>& x, std::size_t results, std::size_t steps) {
  using std::sin;
  std::mt19937 random(static_cast<unsigned>(x.size() + results));
  std::vector<T> values = x;
  std::vector<T> y;
  for (std::size_t step = 1; step <= steps; ++step) {
    const T a = values[values.size() - 1 - random() % std::min<std::size_t>(values.size(), 3)];
    const T b = values[random() % 2 == 0 ? random() % values.size() : random() % x.size()];
    switch (random() % 5) {
      case 0:
        values.push_back(sin(a + b));
        break;
      case 1:
        values.push_back(sin(a - b));
        break;
      case 2:
        values.push_back(sin(a) * b + x[0]);
        break;
      case 3:
        values.push_back(0.5 * a - (b + x.back()) / 4);
        break;
      default:
        values.push_back((a * b + x[0]) / (2 + a * a + b * b));
    }
    if (step % (steps / results) == 0 && y.size() < results) y.push_back(values.back());
  }
  std::reverse(y.begin(), y.end());
  return y;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_sweep, Fixture)

BOOST_AUTO_TEST_CASE(rows_and_columns_agree_with_forward_mode) {
  for (const auto& [m, n, steps] : {std::tuple(1, 3, 50'000),
                                    {2, 5, 50'000},
                                    {11, 12, 8000},
                                    {40, 1, 50'000},
                                    {40, 7, 8000},
                                    {50, 19, 4000},
                                    {80, 41, 3000}}) {
    BOOST_TEST_INFO_SCOPE(m << " x " << n);
    const auto f = [m = m, steps = steps](const auto& x) { return tangle(x, m, steps); };
    const Numbers x = (lg::randn(rng, {n}) / 2).to_vector();
    CHECK_AGREES(matrix_of(lg::jacobian(f, x)), matrix_of(lg::forward_jacobian(f, x)), 1e-10);
  }
}

BOOST_AUTO_TEST_CASE(inputs_may_reach_past_the_head) {
  constexpr std::size_t n = 2200;
  const auto f = [](const std::vector<Real>& x) {
    std::vector<Real> y;
    for (std::size_t i = 0; i <= n; ++i) y.push_back(x[i % n] * x[(i + 1) % n]);
    return y;
  };
  const std::vector<Numbers> rows = lg::jacobian(f, Numbers(n, 1));
  std::size_t wrong = 0;
  for (std::size_t i = 0; i <= n; ++i) {
    for (std::size_t j = 0; j < n; ++j)
      wrong += rows[i][j] != int{j == i % n || j == (i + 1) % n} ? 1 : 0;
  }
  BOOST_CHECK_EQUAL(wrong, 0);
}

BOOST_AUTO_TEST_CASE(a_slope_keeps_its_digits_where_it_would_be_subnormal) {
  CHECK_VALUES(lg::tensor(lg::gradient(GENERIC(x[0] * 1e-300 * 1e-21 * 1e300), Numbers{1e300})),
               {1e-21});
}

BOOST_AUTO_TEST_CASE(second_order_agrees_with_forward_over_reverse) {
  const auto f = [](const auto& x) { return tangle(x, 1, 30'000)[0]; };
  const Numbers x = {0.3, -0.2, 0.5};
  const Numbers direction = {1, 2, -1};
  Numbers gradient;
  Numbers product;
  CHECK_VALUES(lg::scalar(lg::hvp(f, x, direction, gradient, product)), {f(x)});
  CHECK_AGREES(lg::tensor(gradient), lg::tensor(lg::gradient(f, x)));
  const auto along = [&](auto t) {
    return lg::gradient(f, std::vector{x[0] + t, x[1] + 2 * t, x[2] - t});
  };
  CHECK_AGREES(lg::tensor(product), lg::tensor(lg::derivative(along, 0.0)), 1e-10);
}

BOOST_AUTO_TEST_CASE(a_time_loop_needs_only_a_window_of_adjoints) {
  lg::MemoryReport report;
  const auto diffuse = [&](std::vector<Real> u) {
    const Real rate = u[0] * u[1];
    for (int step = 0; step < 300; ++step) {
      for (std::size_t i = 1; i < u.size(); ++i) u[i] = u[i] + rate * (u[i - 1] - u[i]);
    }
    report = lg::stream_memory();
    return u.back();
  };
  const std::size_t peak = peak_bytes_of([&] { lg::gradient(diffuse, Numbers(1001, 0.5)); });
  // Every difference is zero, and a product with zero is recorded all the same.
  BOOST_CHECK_EQUAL(report.logical_bytes, 24 + 300'000 * (8 + 24 + 8));
  BOOST_CHECK_LT(report.record_bytes, 600'000);
  BOOST_CHECK_LE(peak, report.saved_bytes + report.record_bytes + 4096);
}

BOOST_AUTO_TEST_SUITE_END()
