#include <cstring>
#include <thread>

#include "support.hpp"

namespace {

// Every threaded kernel, forward and backward, as one list of numbers.
std::vector<double> results_with(int threads, lg::DType dtype) {
  const int before = lg::get_num_threads();
  lg::set_num_threads(threads);
  lg::Generator rng(3, {.dtype = dtype});
  const Tensor x = lg::randn(rng, {700, 300});
  const auto f = [&](const Tensor& w, const Tensor& bias, const Tensor& scale) {
    const Tensor hidden = lg::softplus(lg::matmul(x, w) + bias);
    const Tensor solved =
        lg::solve(w + 40 * lg::eye(300, {.dtype = dtype}), hidden, {.left = false});
    const Tensor gated = lg::where(hidden > 1, lg::cumsum(solved, 0), x - lg::amax(hidden, 0));
    return dist::Normal(lg::mean(gated, 0), scale).mask(x > -1).log_prob_sum(x) +
           lg::sum(lg::sigmoid(lg::sum(gated, 1)));
  };
  auto [value, all] =
      lg::value_and_grad(f)(lg::randn(rng, {300, 300}), lg::rand(rng, 300), 1 + lg::rand(rng, {}));
  all.push_back(value);
  for (Tensor& each : all) each = lg::reshape(each, -1);
  lg::set_num_threads(before);
  return lg::cat(all).to_vector();
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cpu_threads, Fixture)

BOOST_AUTO_TEST_CASE(the_thread_count_changes_no_bit) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const std::vector<double> serial = results_with(1, dtype);
    for (const int threads : {2, 3}) {
      BOOST_CHECK_EQUAL(std::memcmp(serial.data(), results_with(threads, dtype).data(),
                                    serial.size() * sizeof(double)),
                        0);
    }
  }
  CHECK_THROWS(DomainError, "set_num_threads: the count must be at least 1, got 0",
               lg::set_num_threads(0));
}

BOOST_AUTO_TEST_CASE(a_callers_parallel_region_can_use_the_library) {
  const Tensor x = lg::ones(200'000);
  std::vector<double> slopes(4);
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 4; ++i) {
    slopes[i] = lg::grad([&](const Tensor& a) { return lg::sum(a * a * x); })(i).item();
  }
  CHECK_VALUES(lg::tensor(slopes), {0, 400'000, 800'000, 1'200'000});
}

BOOST_AUTO_TEST_SUITE_END()
