// What all the suites share.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <boost/test/unit_test.hpp>
#include <leangrad/testing/boost_test.hpp>

namespace lg = leangrad;
namespace dist = lg::distributions;
using lg::Shape;
using lg::Tensor;
using lg::testing::RuleOptions;
using Tensors = std::vector<Tensor>;
using Outcome = boost::test_tools::assertion_result;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Whether this run puts its tensors on a GPU, or on the simulator.
bool is_run_on_gpu();

/// Marks a test that such a run leaves out: it holds only on the CPU, or makes millions of calls.
#define CPU_ONLY *boost::unit_test::label("cpu_only")
/// Marks one that would take too long on the simulator.
#define LARGE *boost::unit_test::label("large")

/// The path of a file in the test folder, or in the copy of it that LEANGRAD_TEST_DATA names.
std::string test_file(const std::string& name);

inline std::size_t live_bytes() { return lg::memory_stats().live_bytes; }

/// The most storage that `work` holds at once, above what was live before.
std::size_t peak_bytes_of(const std::function<void()>& work);

/// The peak of `factor` on a GPU, where cuSOLVER may ask for megabytes however small the matrix.
/// On the CPU it is zero.
std::size_t workspace_on_gpu(const std::function<void()>& factor);

/// The fixture of every suite: a generator, and a check that the test leaked nothing.
struct Fixture {
  void teardown() const;

  lg::Generator rng{2024};
  std::size_t live_at_start = live_bytes();
};

/// Sets a memory limit of `bytes` above what is live, until it is destroyed.
struct Headroom {
  explicit Headroom(std::size_t bytes) { lg::set_memory_limit(live_bytes() + bytes); }
  ~Headroom() { lg::set_memory_limit(lg::no_memory_limit); }
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;
};

/// Sets the number of threads, until it is destroyed.
struct Threads {
  explicit Threads(int count) { lg::set_num_threads(count); }
  ~Threads() { lg::set_num_threads(before); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  int before = lg::get_num_threads();
};

/// Compares by relative error. Zeros, infinities and NaN must match exactly.
Outcome has_values(const Tensor& actual, const std::vector<double>& expected,
                   double tolerance = 1e-12);

/// Compares shapes, then values by their error relative to the largest expected one.
Outcome agrees(const Tensor& actual, const Tensor& expected, double tolerance = 1e-12);

/// The elements of all these, one after another.
inline Tensor in_one_vector(Tensors parts) {
  for (Tensor& part : parts) part = lg::reshape(part, part.numel());
  return lg::cat(parts);
}

/// Whether `work` throws `Exception`, with `text` in its message, and leaks nothing.
template <class Exception>
Outcome throws(const std::function<void()>& work, std::string_view text) {
  const std::size_t before = live_bytes();
  Outcome outcome(false);
  try {
    work();
    outcome.message() << "nothing was thrown";
  } catch (const Exception& error) {
    const std::string message = error.what();
    outcome = message.find(text) != std::string::npos && live_bytes() == before;
    outcome.message() << "got \"" << message << "\", with " << live_bytes() - before
                      << " bytes leaked";
  }
  return outcome;
}

#define CHECK_VALUES(...) BOOST_CHECK(has_values(__VA_ARGS__))
#define CHECK_AGREES(...) BOOST_CHECK(agrees(__VA_ARGS__))
#define CHECK_THROWS(Exception, text, ...) \
  BOOST_CHECK(throws<lg::Exception>([&] { static_cast<void>(__VA_ARGS__); }, text))
