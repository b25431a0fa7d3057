#include <cstdlib>

#include "support.hpp"

namespace {

// The largest error of `f` in units in the last place, against a long double reference.
template <class T, class Reference>
double worst_ulps(const Tensor& x, const Tensor& y, Reference reference) {
  const std::vector<T> inputs = x.to_vector<T>();
  const std::vector<T> outputs = y.to_vector<T>();
  long double worst = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const long double exact = reference(static_cast<long double>(inputs[i]));
    const T size = std::abs(static_cast<T>(exact));
    const long double error = std::abs(outputs[i] - exact) /
                              (std::nextafter(size, std::numeric_limits<T>::infinity()) - size);
    worst = error <= worst ? worst : error;
    if (std::isnan(error)) return inf;
  }
  return static_cast<double>(worst);
}

template <class T>
void check_accuracy(lg::Generator& rng, double reach) {
  const Tensor u = lg::rand(rng, 4001, {.dtype = lg::dtype_of<T>}) * 2 - 1;
  const Tensor wide = lg::cat({u * reach, u * 4, u * u * u});
  const Tensor tails = lg::cat({wide, u * reach * 1.2});
  const Tensor positive = lg::exp(wide);
  const Tensor above_minus_one = lg::cat({positive, u});
  BOOST_CHECK_LE(worst_ulps<T>(wide, positive, [](long double x) { return std::exp(x); }), 1);
  BOOST_CHECK_LE(
      worst_ulps<T>(positive, lg::log(positive), [](long double x) { return std::log(x); }), 1);
  BOOST_CHECK_LE(worst_ulps<T>(above_minus_one, lg::log1p(above_minus_one),
                               [](long double x) { return std::log1p(x); }),
                 2);
  BOOST_CHECK_LE(worst_ulps<T>(tails, lg::softplus(tails),
                               [](long double x) { return std::log1p(std::exp(x)); }),
                 4);
  BOOST_CHECK_LE(worst_ulps<T>(tails, lg::sigmoid(tails),
                               [](long double x) { return 1 / (1 + std::exp(-x)); }),
                 4);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cpu_dispatch, Fixture)

BOOST_AUTO_TEST_CASE(the_widest_set_runs_unless_another_is_named) {
  const char* named = std::getenv("LEANGRAD_ISA");
  const bool is_named = named != nullptr && *named != '\0';
  BOOST_CHECK_EQUAL(lg::instruction_set(),
                    is_named ? named : lg::available_instruction_sets().back());
}

BOOST_AUTO_TEST_CASE(elementary_functions_are_accurate) {
  check_accuracy<double>(rng, 700);
  check_accuracy<float>(rng, 87);
}

BOOST_AUTO_TEST_CASE(elementary_functions_keep_special_values) {
  constexpr double tiny = std::numeric_limits<double>::denorm_min();
  const Tensor x = lg::tensor({-inf, -1.0, 0.0, tiny, inf, not_a_number});
  CHECK_VALUES(lg::exp(x), {0, std::exp(-1.0), 1, 1, inf, not_a_number});
  CHECK_VALUES(lg::log(x), {not_a_number, not_a_number, -inf, std::log(tiny), inf, not_a_number});
  CHECK_VALUES(lg::log1p(x), {not_a_number, -inf, 0, tiny, inf, not_a_number});
  CHECK_VALUES(lg::sqrt(x), {not_a_number, not_a_number, 0, std::sqrt(tiny), inf, not_a_number});
}

BOOST_AUTO_TEST_CASE(every_length_has_the_right_tail) {
  for (const lg::DType dtype : {lg::i64, lg::f32, lg::f64}) {
    for (int n = 0; n < 140; ++n) {
      const Tensor x = lg::arange(n, {.dtype = dtype});
      CHECK_VALUES(lg::sum(x * x + 1), {(n - 1) * n * (2.0 * n - 1) / 6 + n});
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
