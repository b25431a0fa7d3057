#include <leangrad/testing/benchmark.hpp>

#include "support.hpp"

namespace {

class LastCounters final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override { counters = runs.back().counters; }

  benchmark::UserCounters counters;
};

// Closure, saved, exclusive and peak bytes.
template <class F, class... Arguments>
std::vector<double> counters_of(const F& f, Arguments&&... arguments) {
  benchmark::RegisterBenchmark("f", [&](benchmark::State& state) {
    lg::testing::benchmark_gradient(state, f, arguments...);
  })->Iterations(2);
  LastCounters last;
  benchmark::RunSpecifiedBenchmarks(&last);
  benchmark::ClearRegisteredBenchmarks();
  const benchmark::UserCounters& found = last.counters;
  return {found.at("closure_bytes"), found.at("saved_bytes"), found.at("exclusive_bytes"),
          found.at("peak_bytes")};
}

// The scalars of the loss and of its cotangent come on top of the arrays.
Outcome is_near_arrays(double bytes, double arrays) {
  Outcome outcome(bytes >= 8000 * arrays && bytes <= 8000 * arrays + 64);
  outcome.message() << "got " << bytes;
  return outcome;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(testing_benchmark, Fixture)

BOOST_AUTO_TEST_CASE(counts_what_the_tape_holds_and_the_peak) {
  const Tensor x = lg::randn(rng, 1000);
  // The outer sine saves the inner one, and that saves the argument, which the caller holds too.
  const auto f = [](const Tensor& a) { return lg::sum(lg::sin(lg::sin(a))); };
  const std::vector<double> found = counters_of(f, x);
  BOOST_CHECK_EQUAL(found[0], lg::profile_memory(f, x).closure_bytes);
  BOOST_CHECK_EQUAL(found[1], 16'000);
  BOOST_CHECK_EQUAL(found[2], 8000);
  if (!is_run_on_gpu()) BOOST_CHECK(is_near_arrays(found[3], 2));
}

BOOST_AUTO_TEST_CASE(takes_any_arguments_and_results) {
  const Tensor x = lg::randn(rng, 1000);
  const Tensor y = lg::randn(rng, 1000);
  int calls = 0;
  const auto product = [&](const Tensor& a, const Tensors& b, int k, lg::Generator& /*generator*/) {
    ++calls;
    return std::array{a * b[k], lg::sum(a)};
  };
  const std::vector<double> found = counters_of(product, x, Tensors{y}, 0, rng);
  BOOST_CHECK_EQUAL(found[1], 16'000);
  BOOST_CHECK_EQUAL(found[2], 0);
  // The result and two gradients.
  if (!is_run_on_gpu()) BOOST_CHECK(is_near_arrays(found[3], 3));
  BOOST_CHECK_EQUAL(calls, 4);
  BOOST_CHECK_EQUAL(counters_of([](const Tensor& a) { return lg::exp(a); }, 0.5)[1], 8);
}

BOOST_AUTO_TEST_SUITE_END()
