#include "support.hpp"

namespace {

// One rule with any of several pullbacks.
template <class MakeClosure>
struct Cube {
  static constexpr auto name = "cube";
  MakeClosure make_closure;
  double factor = 3;

  static Tensor forward(const Tensor& x) { return x * x * x; }
  auto pullback(lg::Capture& capture, const Tensor& x, const Tensor& y) const {
    return make_closure(*this, capture, x, y);
  }
};

template <class MakeClosure>
std::string failure_of(MakeClosure make_closure, const RuleOptions& options = {}) {
  const auto f = [=](const Tensor& x) { return lg::apply(Cube<MakeClosure>{make_closure}, x); };
  return lg::testing::check_rule(f, lg::tensor({1.0, 2.0, 3.0, -4.0}, {2, 2}), options).failure;
}

Outcome mentions(const std::string& failure, std::string_view text) {
  Outcome outcome(failure.find(text) != std::string::npos);
  outcome.message() << "got \"" << failure << '"';
  return outcome;
}

const auto right = [](const auto& /*rule*/, lg::Capture& capture, const Tensor& x,
                      const Tensor& /*y*/) {
  return [x = capture.save(x)](const Tensor& dy) { return 3.0 * dy * *x * *x; };
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(testing_rule_checker, Fixture)

BOOST_AUTO_TEST_CASE(passes_a_right_rule) {
  BOOST_CHECK_EQUAL(failure_of(right, {.max_saved_bytes = 32, .max_closure_bytes = 40, .order = 3}),
                    "");
}

BOOST_AUTO_TEST_CASE(shows_the_worst_element_of_a_wrong_rule) {
  const std::string failure = failure_of(
      [](const auto& /*rule*/, lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) {
        return [x = capture.save(x)](const Tensor& dy) { return 3.0001 * dy * *x * *x; };
      });
  BOOST_CHECK(mentions(failure, "At order 1, on contiguous inputs"));
  BOOST_CHECK(
      mentions(failure, "for argument 0 is wrong. The worst element is [1, 1], which holds -4"));
}

BOOST_AUTO_TEST_CASE(fails_a_rule_that_is_wrong_only_at_second_order) {
  const std::string failure = failure_of(
      [](const auto& /*rule*/, lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) {
        return [x = capture.save(x)](const Tensor& dy) {
          return 3.0 * dy * *x * lg::detail::untracked(*x);
        };
      });
  BOOST_CHECK(mentions(failure, "At order 2"));
}

BOOST_AUTO_TEST_CASE(fails_a_rule_that_is_wrong_only_on_some_strides) {
  const std::string failure = failure_of(
      [](const auto& /*rule*/, lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) {
        return [x = capture.save(x)](const Tensor& dy) {
          return (x->strides()[0] == 0 ? 1.0 : 3.0) * dy * *x * *x;
        };
      });
  BOOST_CHECK(mentions(failure, "on broadcast inputs"));
}

BOOST_AUTO_TEST_CASE(fails_a_rule_that_is_wrong_only_beside_a_constant) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    return a.requires_grad() && !b.requires_grad() ? 2 * a * b : a * b;
  };
  BOOST_CHECK(
      mentions(lg::testing::check_rule(f, 1.5, 2.5).failure, "differentiating arguments [0], "));
}

BOOST_AUTO_TEST_CASE(small_and_sparse_errors_do_not_hide) {
  const auto doubled_slope = [](const Tensor& x) {
    return 2 * lg::exp(x) - lg::detach(lg::exp(x));
  };
  for (const double at : {-30.0, 1e-10}) BOOST_CHECK(!lg::testing::check_rule(doubled_slope, at));
  BOOST_CHECK(!lg::testing::check_rule(doubled_slope, lg::scalar(-15.0, {.dtype = lg::f32})));
  const auto flat = [](const Tensor& x) { return lg::detach(lg::amax(x)); };
  BOOST_CHECK(mentions(lg::testing::check_rule(flat, lg::randn(rng, {100, 100})).failure,
                       "Along a random direction"));
}

BOOST_AUTO_TEST_CASE(passes_right_rules_at_awkward_points) {
  LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::std(x, 0); }, lg::randn(rng, {3, 4}));
  LEANGRAD_CHECK_RULE(
      [](const Tensor& x) { return (x - lg::mean(x)) * lg::rsqrt(lg::var(x) + 1e-5); },
      lg::randn(rng, 3, {.dtype = lg::f32}));
  LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::sin(x); }, 1e5);
  LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::logit(x); }, 0.999999);
  LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::relu(x); }, lg::randn(rng, {100, 100}));
}

BOOST_AUTO_TEST_CASE(fails_a_wasteful_rule) {
  const auto wasteful = [](const auto& /*rule*/, lg::Capture& capture, const Tensor& x,
                           const Tensor& y) {
    return
        [x = capture.save(x), y = capture.save(y)](const Tensor& dy) { return 3.0 * dy * *y / *x; };
  };
  BOOST_CHECK(mentions(failure_of(wasteful, {.max_saved_bytes = 32}),
                       "saves 64 bytes, over the budget of 32"));
  BOOST_CHECK(mentions(failure_of(wasteful, {.max_closure_bytes = 40}), "closures take 80 bytes"));
  BOOST_CHECK(mentions(failure_of(right, {.frees = {0}}), "keeps argument 0 alive"));
  LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::exp(x); }, lg::ones(3),
                      RuleOptions{.frees = {0}});
}

BOOST_AUTO_TEST_CASE(fails_a_dangling_capture) {
  const std::string of_input = failure_of(
      [](const auto& /*rule*/, lg::Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) {
        return [&x](const Tensor& dy) { return 3.0 * dy * x * x; };
      });
  const std::string of_rule =
      failure_of([](const auto& rule, lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) {
        return
            [&rule, x = capture.save(x)](const Tensor& dy) { return rule.factor * dy * *x * *x; };
      });
  BOOST_CHECK(mentions(of_input, "captures a reference"));
  BOOST_CHECK(mentions(of_rule, "captures a reference"));
}

BOOST_AUTO_TEST_CASE(refuses_a_check_that_would_prove_nothing) {
  const auto same = [](const Tensor& x) { return x; };
  CHECK_THROWS(TypeError, "needs an f32 or f64 argument",
               lg::testing::check_rule(same, lg::tensor({true})));
  CHECK_THROWS(ShapeError, "index 1 is out of range",
               lg::testing::check_rule(same, 1.0, RuleOptions{.frees = {1}}));
}

BOOST_AUTO_TEST_SUITE_END()
