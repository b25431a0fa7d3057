#include "support.hpp"

#include <algorithm>
#include <cstdlib>
#include <iomanip>

namespace {

Outcome compare(const std::vector<double>& actual, const std::vector<double>& expected,
                double tolerance, double least_scale) {
  Outcome outcome(actual.size() == expected.size());
  if (!outcome) outcome.message() << "got " << actual.size() << " values for " << expected.size();
  for (std::size_t i = 0; outcome && i < actual.size(); ++i) {
    const double allowed =
        std::isfinite(expected[i]) ? tolerance * std::max(std::abs(expected[i]), least_scale) : 0;
    if (actual[i] == expected[i] || std::abs(actual[i] - expected[i]) <= allowed) continue;
    if (std::isnan(actual[i]) && std::isnan(expected[i])) continue;
    outcome = false;
    outcome.message() << std::setprecision(17) << "element " << i << " is " << actual[i] << ", not "
                      << expected[i];
  }
  return outcome;
}

}  // namespace

bool is_run_on_gpu() { return std::getenv("LEANGRAD_TEST_ON_GPU") != nullptr; }

std::string test_file(const std::string& name) {
  const char* copy = std::getenv("LEANGRAD_TEST_DATA");
  return std::string(copy != nullptr ? copy : TEST_FOLDER).append("/").append(name);
}

void Fixture::teardown() const { BOOST_CHECK_EQUAL(live_bytes(), live_at_start); }

std::size_t peak_bytes_of(const std::function<void()>& work) {
  const std::size_t before = live_bytes();
  lg::reset_peak_memory();
  work();
  return lg::memory_stats().peak_bytes - before;
}

std::size_t workspace_on_gpu(const std::function<void()>& factor) {
  return is_run_on_gpu() ? peak_bytes_of(factor) : 0;
}

Outcome has_values(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  return compare(actual.to_vector(), expected, tolerance, 0);
}

Outcome agrees(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    Outcome outcome(false);
    outcome.message() << "the shape is " << actual.shape() << ", not " << expected.shape();
    return outcome;
  }
  const std::vector<double> values = expected.to_vector();
  double largest = 0;
  for (const double value : values) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return compare(actual.to_vector(), values, tolerance, largest);
}
