// The pullbacks of logsumexp, softmax and log_softmax flush subnormal products. The expected values
// are closed forms, in long double.
#include <algorithm>

#include "support.hpp"

namespace {

struct Underflow {
  lg::DType dtype;
  double least;       // The least normal number.
  double normal_gap;  // e^-gap is just above that,
  double tiny_gap;    // and this one is subnormal, with most of its digits.
  double tolerance;

  Tensor of(const std::vector<double>& values) const { return lg::tensor(values).to(dtype); }
  Tensor logits() const { return of({0, -normal_gap, -tiny_gap}); }
};

const std::vector<Underflow> underflows{
    {lg::f64, std::numeric_limits<double>::min(), 708, 709, 1e-12},
    {lg::f32, std::numeric_limits<float>::min(), 87, 88, 1e-5}};

double weight_at(double gap, double factor = 1) {
  return static_cast<double>(std::exp(-static_cast<long double>(gap)) * factor);
}

using OfLogits = std::function<Tensor(const Tensor&)>;

// Where the first logit is far the largest, each has the other weights as its gradient in theirs.
const std::vector<OfLogits> normalisers{
    [](const Tensor& x) { return lg::logsumexp(x); },
    [](const Tensor& x) { return -lg::softmax(x, 0)[0]; },
    [](const Tensor& x) { return -lg::log_softmax(x, 0)[0]; },
    // The tape holds x already, so logsumexp saves that and not the weights.
    [](const Tensor& x) {
      const Tensor held = lg::sum(lg::square(x));
      return lg::logsumexp(x) + 0 * held;
    }};

template <class Check>
void for_each_normaliser(const Check& check) {
  for (const Underflow& each : underflows) {
    for (std::size_t i = 0; i < normalisers.size(); ++i) {
      BOOST_TEST_CONTEXT(each.dtype << ", normaliser " << i) { check(each, normalisers[i]); }
    }
  }
}

void check_small_slopes(const Underflow& at, const OfLogits& f, const std::vector<double>& wanted) {
  const auto slopes = [&](const Tensor& x) { return lg::slice(lg::grad(f)(x), 0, 1, 3); };
  CHECK_VALUES(slopes(at.logits()), wanted, at.tolerance);
  CHECK_VALUES(lg::compile(slopes)(at.logits()), wanted, at.tolerance);
  CHECK_VALUES(lg::vmap(slopes)(lg::stack({at.logits(), at.logits()}))[1], wanted, at.tolerance);
}

std::ptrdiff_t subnormals_in(const Tensor& x, double least) {
  return std::ranges::count_if(x.to_vector(),
                               [=](double each) { return each != 0 && std::abs(each) < least; });
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_underflow, Fixture)

BOOST_AUTO_TEST_CASE(a_subnormal_gradient_becomes_zero_and_a_normal_one_stays) {
  for_each_normaliser([](const Underflow& at, const OfLogits& f) {
    check_small_slopes(at, f, {weight_at(at.normal_gap), 0});
    check_small_slopes(at, [&](const Tensor& x) { return -f(x); }, {-weight_at(at.normal_gap), 0});
    check_small_slopes(at, [&](const Tensor& x) { return f(x) / 4; }, {0, 0});
  });
}

BOOST_AUTO_TEST_CASE(a_huge_cotangent_brings_a_subnormal_weight_back) {
  for_each_normaliser([](const Underflow& at, const OfLogits& f) {
    constexpr double huge = 0x1p100;
    check_small_slopes(at, [&](const Tensor& x) { return huge * f(x); },
                       {weight_at(at.normal_gap, huge), weight_at(at.tiny_gap, huge)});
  });
}

BOOST_AUTO_TEST_CASE(a_flushed_gradient_keeps_its_derivative) {
  for_each_normaliser([](const Underflow& at, const OfLogits& f) {
    constexpr double huge = 0x1p100;
    const auto curvature = lg::grad([&](const Tensor& x) { return huge * lg::grad(f)(x)[2]; });
    CHECK_VALUES(curvature(at.logits())[2], {weight_at(at.tiny_gap, huge)}, at.tolerance);
    CHECK_VALUES(lg::compile(curvature)(at.logits())[2], {weight_at(at.tiny_gap, huge)},
                 at.tolerance);
  });
}

BOOST_AUTO_TEST_CASE(values_and_other_gradients_still_underflow_gradually) {
  for (const Underflow& at : underflows) {
    const double tiny = weight_at(at.tiny_gap);
    const Tensor x = at.of({0, -at.tiny_gap});
    CHECK_VALUES(lg::softmax(x, 0), {1, tiny}, at.tolerance);
    CHECK_VALUES(lg::logsumexp(x), {tiny}, at.tolerance);
    const auto total = [](const Tensor& a) { return lg::sum(lg::exp(a)); };
    CHECK_VALUES(lg::grad(total)(x), {1, tiny}, at.tolerance);
  }
}

// So many rows take generated loops, and their weights are saved as a formula.
BOOST_AUTO_TEST_CASE(no_subnormal_leaves_the_pullback_of_many_rows) {
  for (const Underflow& at : underflows) {
    const Tensor gaps = at.tiny_gap + 10 * lg::randn(rng, {3000, 7});
    const Tensor x = lg::cat({lg::zeros({3000, 1}), -gaps}, 1).to(at.dtype);
    const Tensor weights = lg::softmax(x, 1);
    BOOST_CHECK_GT(subnormals_in(weights, at.least), 5000);
    const auto slopes =
        lg::grad([](const Tensor& a) { return lg::sum(lg::logsumexp(a + 0.0, 1)); });
    const std::vector<double> wanted = lg::where(weights < at.least, 0, weights).to_vector();
    for (const Tensor& found : {slopes(x), lg::compile(slopes)(x)}) {
      BOOST_CHECK_EQUAL(subnormals_in(found, at.least), 0);
      CHECK_VALUES(found, wanted, at.tolerance);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
