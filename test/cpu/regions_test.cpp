// A compiled function on a few elements runs as one region of machine code. The eager kernels check
// it.
#include "cpu/jit/executable.hpp"
#include "random_program.hpp"
#include "replay_support.hpp"

namespace {

template <class F>
void check_region(F f, const Tensor& x) {
  const auto with_gradient = lg::value_and_grad(f);
  const auto fast = lg::compile(with_gradient);
  for (const Tensor& at : {x, lg::flip(x * 0.9, 0), x * 0.8}) {
    const auto [value, gradients] = with_gradient(at);
    CHECK_AGREES(fast(at).value, value);
    CHECK_AGREES(fast(at).grads[0], gradients[0]);
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cpu_regions, Fixture)

BOOST_AUTO_TEST_CASE(more_values_than_registers_live_across_calls) {
  const Tensor weights = lg::randn(rng, 3);
  const auto chain = [&](const Tensor& x) {
    Tensor state = x;
    for (int step = 0; step < 400; ++step) state = lg::tanh(state * weights + state[step % 3]) + x;
    return lg::sum(state);
  };
  check_region(chain, lg::randn(rng, 3));
}

BOOST_AUTO_TEST_CASE(flags_and_bits_cross_other_steps) {
  const Tensor observed = lg::rand(rng, {3, 5}) < 0.7;
  const auto f = [&](const Tensor& x) {
    const Tensor is_large = lg::abs(x) > 0.5 && observed;
    const Tensor mixed = lg::cumsum(lg::relu(x) + lg::clamp(x, -0.3, 0.4), 1);
    return lg::sum(lg::where(is_large, lg::amax(mixed, 0), lg::prod(lg::floor(3 * x), 0) * x));
  };
  check_region(f, lg::randn(rng, {3, 5}));
}

BOOST_AUTO_TEST_CASE(a_call_is_skipped_only_if_no_element_needs_it) {
  const auto f = [](const Tensor& x) {
    return lg::sum(lg::where(x > 0, lg::log(x) * lg::lgamma(x), lg::exp(x) + lg::sin(x)));
  };
  for (const double shift : {-9.0, 0.0, 9.0}) check_region(f, lg::tensor({-1.5, 0.5, 2.0}) + shift);
}

BOOST_AUTO_TEST_CASE(small_matrices_are_unrolled_too) {
  const Tensor gaps = lg::rand(rng, {11, 11});
  const auto f = [&](const Tensor& x) {
    return lg::sum(lg::square(lg::sum(x[0] * lg::exp(gaps * x) + lg::log(gaps), 0)));
  };
  check_region(f, lg::randn(rng, 11));
}

BOOST_AUTO_TEST_CASE(f32_calls_kernels_and_keeps_their_bits) {
  const Tensor weights = lg::randn(rng, 5).to(lg::f32);
  for (const std::int64_t n : {1, 2, 5}) {
    const auto f = [&](const Tensor& x) {
      const Tensor w = lg::slice(weights, 0, 0, n);
      return lg::where(x > 0, lg::pow(x, w), lg::softplus(x * lg::exp(w))) + lg::i0e(x);
    };
    const Tensor x = lg::randn(rng, n).to(lg::f32);
    const auto fast = lg::compile(f);
    for (const Tensor& at : {x, -x}) CHECK_AGREES(fast(at), f(at), 0);
  }
}

// In f32, 2^24 + 1 is 2^24.
BOOST_AUTO_TEST_CASE(f32_sums_are_kept_in_f64) {
  const auto fast = lg::compile([](const Tensor& x) { return lg::sum(x * x); });
  const Tensor x = lg::tensor({4096.0, 1.0, 1.0}).to(lg::f32);
  const double tolerance = lg::detail::Executable::is_available() ? 0 : 0x1p-22;
  for (int call = 0; call < 2; ++call) CHECK_VALUES(fast(x), {0x1p24 + 2}, tolerance);
}

BOOST_AUTO_TEST_CASE(inlined_logistic_functions_match_their_definitions) {
  const auto fast = lg::compile([](const Tensor& x) {
    return lg::stack({lg::softplus(x), lg::sigmoid(x)});
  });
  std::vector<double> points = (40 * lg::randn(rng, 200)).to_vector();
  points.insert(points.end(), {0.0, 1e-300, -0.88, 0.89, -700.0, 800.0, -800.0, inf, -inf});
  for (const double x : points) {
    const long double decay = std::exp(-std::abs(static_cast<long double>(x)));
    const auto softplus = static_cast<double>(std::max(x, 0.0) + std::log1p(decay));
    const auto sigmoid = static_cast<double>((x < 0 ? decay : 1) / (1 + decay));
    CHECK_VALUES(fast(lg::scalar(x)), {softplus, sigmoid}, 6e-16);
  }
  CHECK_VALUES(fast(lg::scalar(not_a_number)), {not_a_number, not_a_number});
}

BOOST_AUTO_TEST_CASE(special_values_match_exactly) {
  const Tensor values = lg::tensor({0.0, -1.0, inf, not_a_number});
  const auto f = [](const Tensor& x, const Tensor& y) {
    return lg::stack({lg::maximum(x, y), lg::minimum(x, y), lg::mul0(x, y), lg::sqrt(x / y),
                      1.0 * (x != y), 1.0 * (x <= y)});
  };
  const Tensor column = lg::unsqueeze(values, 1);
  CHECK_AGREES(lg::compile(f)(column, values), f(column, values), 0);
}

BOOST_AUTO_TEST_CASE(a_failed_check_is_named_and_a_masked_one_is_not) {
  const auto fast = lg::compile([](const Tensor& scale, const Tensor& observed) {
    return dist::Normal(0.0, scale).mask(observed).log_prob_sum(0.0);
  });
  const Tensor scale = lg::tensor({1.0, -2.0});
  CHECK_VALUES(fast(scale, scale > 0), {-0.91893853320467274});
  CHECK_THROWS(DomainError, "scale must be positive, got -2 at index [1]", fast(scale, scale != 0));
}

// The sizes straddle one, two and four vectors of either dtype.
BOOST_AUTO_TEST_CASE(random_programs_agree_at_any_length_of_row, CPU_ONLY) {
  for (std::uint64_t seed = 0; seed < 80; ++seed) {
    const auto length = static_cast<std::int64_t>(1 + seed % 40);
    const Shape most = seed < 40 ? Shape{2, 3, length} : Shape{2, length, 5};
    BOOST_TEST_CONTEXT("seed " << seed) {
      check_replay(
          [seed](const Tensors& x) { return lg::sum(lg::square(random_program(seed, x))); },
          random_arguments(seed, most));
    }
  }
}

BOOST_AUTO_TEST_CASE(threads_share_a_region_of_long_rows, CPU_ONLY) {
  const auto differences = [](const Tensor& x) {
    return lg::exp(lg::slice(x, 1, 1, 301) - lg::slice(x, 1, 0, 300));
  };
  const Tensor x = lg::randn(rng, {1001, 301});
  for (const int count : {1, 3}) {
    const Threads threads(count);
    CHECK_AGREES(lg::compile(differences)(x), differences(x), 0);
  }
}

BOOST_AUTO_TEST_SUITE_END()
