#include <map>
#include <memory>
#include <stdexcept>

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

// A rectifier whose pullback sees `distort(dy)`.
template <class Distort>
struct Rectifier {
  static constexpr auto name = "rectifier";
  Distort distort;

  static Tensor forward(const Tensor& x) { return lg::relu(x); }
  auto pullback(lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) const {
    return [x = capture.save(x), distort = distort](const Tensor& dy) {
      return lg::where(*x > 0, distort(dy), 0.0);
    };
  }
};

template <class Distort>
std::string failure_with(Distort distort, const Tensor& at) {
  const auto f = [=](const Tensor& x) { return lg::apply(Rectifier<Distort>{distort}, x); };
  return lg::testing::check_rule(f, at).failure;
}

// A right rule that keeps `make(x)` as well.
template <class Make>
std::string failure_keeping(Make make, std::size_t stated = 0) {
  return failure_of([=](const auto& rule, lg::Capture& capture, const Tensor& x, const Tensor& y) {
    capture.keep(make(x), stated);
    return right(rule, capture, x, y);
  });
}

struct HidesTensor {
  Tensor member;
};

struct HidesVector {
  std::vector<double> member;
};

struct SineAndCosine {
  static constexpr auto name = "sincos";
  bool minds_unused;

  static std::array<Tensor, 2> forward(const Tensor& x) { return {lg::sin(x), lg::cos(x)}; }
  auto pullback(lg::Capture& capture, const Tensor& x, const std::array<Tensor, 2>& /*y*/) const {
    return [x = capture.save(x), minds = minds_unused](std::array<Tensor, 2> dy) {
      for (Tensor& each : dy) each = minds && !each.defined() ? lg::zeros_like(*x) : each;
      return dy[0] * lg::cos(*x) - dy[1] * lg::sin(*x);
    };
  }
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

BOOST_AUTO_TEST_CASE(fails_a_pullback_that_is_not_linear) {
  using In = const Tensor&;
  for (const Tensor& x : {lg::scalar(1.0), lg::tensor({1.0, 2.0}), lg::tensor({1.0, -2.0, 3.0}),
                          lg::ones(1, {.dtype = lg::f32})}) {
    BOOST_CHECK_EQUAL(failure_with([](In dy) { return dy; }, x), "");
    BOOST_CHECK_NE(failure_with([](In dy) { return lg::relu(dy); }, x), "");
    BOOST_CHECK_NE(failure_with([](In dy) { return -lg::relu(-dy); }, x), "");
    BOOST_CHECK_NE(failure_with([](In dy) { return lg::abs(dy); }, x), "");
    BOOST_CHECK(mentions(failure_with([](In dy) { return lg::clamp(dy, -100.0, 100.0); }, x),
                         "must be linear"));
    BOOST_CHECK(mentions(failure_with([](In dy) { return lg::clamp(dy, -1e9, 1e9); }, x),
                         "must be linear"));
    BOOST_CHECK(mentions(failure_with([](In dy) { return dy * dy / dy; }, x), "times 0"));
  }
  const auto drops_small = [](In dy) { return lg::where(lg::abs(dy) < 0.01, 0.0, dy); };
  BOOST_CHECK(mentions(failure_with(drops_small, lg::ones(2)), "must be linear"));
}

BOOST_AUTO_TEST_CASE(passes_a_pullback_that_cannot_take_huge_cotangents) {
  const auto refuses = [](const Tensor& dy) {
    if (lg::any(lg::abs(dy) > 1000).item<bool>()) throw std::runtime_error("no convergence");
    return dy;
  };
  BOOST_CHECK_EQUAL(failure_with(refuses, lg::ones(2)), "");
  const auto overflows = [](const Tensor& dy) { return dy * 0x1p100 * 0x1p-100; };
  BOOST_CHECK_EQUAL(failure_with(overflows, lg::ones(2, {.dtype = lg::f32})), "");
}

BOOST_AUTO_TEST_CASE(fails_a_pullback_that_is_wrong_only_on_some_cotangents) {
  const auto by_stride = [](const Tensor& dy) { return dy.strides()[0] == 0 ? 2 * dy : dy; };
  BOOST_CHECK(mentions(failure_with(by_stride, lg::ones(3)), "broadcast cotangents"));
  const auto both = [](bool minds) {
    return [=](const Tensor& x) { return lg::apply(SineAndCosine{minds}, x); };
  };
  LEANGRAD_CHECK_RULE(both(true), 0.5);
  BOOST_CHECK(mentions(lg::testing::check_rule(both(false), 0.5).failure, "output 0 alone"));
}

BOOST_AUTO_TEST_CASE(fails_a_result_that_depends_on_tracking_or_layout) {
  const auto by_tracking = [](const Tensor& x) { return x + (x.requires_grad() ? 1 : 0); };
  const auto by_layout = [](const Tensor& x) { return x + (x.is_contiguous() ? 0 : 1); };
  BOOST_CHECK(mentions(lg::testing::check_rule(by_tracking, 0.5).failure, "the result differs"));
  BOOST_CHECK(
      mentions(lg::testing::check_rule(by_layout, lg::ones(3)).failure, "the result differs"));
}

BOOST_AUTO_TEST_CASE(fails_a_rule_whose_calls_share_what_they_save) {
  Tensor last;
  const auto sharing = [&](const auto& /*rule*/, lg::Capture& /*capture*/, const Tensor& x,
                           const Tensor& /*y*/) {
    last = x;
    return [&last](const Tensor& dy) { return 3.0 * dy * last * last; };
  };
  BOOST_CHECK(mentions(failure_of(sharing), "called again"));
}

BOOST_AUTO_TEST_CASE(fails_a_rule_that_hides_memory) {
  using In = const Tensor&;
  using Doubles = std::vector<double>;
  for (const std::string& failure : {
           failure_keeping([](In x) { return HidesTensor{x * x}; }),
           failure_keeping([](In x) { return HidesTensor{x}; }),
           failure_keeping([](In x) { return std::function<Tensor()>([y = -x] { return y; }); }),
           failure_keeping([](In /*x*/) { return HidesVector{Doubles(1'000'000)}; }),
           failure_keeping([](In /*x*/) { return std::make_shared<Doubles>(500); }),
           failure_keeping([](In /*x*/) { return std::vector(10, Doubles(100)); }),
           failure_keeping([](In /*x*/) { return HidesVector{Doubles(100'000)}; }, 400'000),
       }) {
    BOOST_CHECK(mentions(failure, "The rule cube keeps an object"));
  }

  std::vector<Doubles> on_heap;
  Tensors in_storage;
  BOOST_CHECK(mentions(failure_keeping([&](In /*x*/) { return on_heap.emplace_back(5000).data(); }),
                       "outlast the tape"));
  BOOST_CHECK(mentions(failure_keeping([&](In x) { return in_storage.emplace_back(-x).dim(); }),
                       "outlast the tape"));
}

BOOST_AUTO_TEST_CASE(passes_a_rule_that_books_what_it_keeps) {
  using In = const Tensor&;
  using Doubles = std::vector<double>;
  auto table = std::make_shared<Doubles>(10'000);
  const auto tree = [](In /*x*/) {
    std::map<int, double> nodes;
    for (int i = 0; i < 100; ++i) nodes[i] = i;
    return nodes;
  };
  for (const std::string& failure : {
           failure_keeping([](In /*x*/) { return Doubles(100'000); }),
           failure_keeping([](In /*x*/) { return std::vector<bool>(100'000); }),
           failure_keeping([](In /*x*/) { return HidesVector{Doubles(1000)}; }, 8000),
           failure_keeping([&](In /*x*/) { return table; }),
           failure_keeping(tree, 1600),
       }) {
    BOOST_CHECK_EQUAL(failure, "");
  }
  const auto compiles = [](In x) { return lg::compile([](In a) { return lg::sin(a) * a; })(x); };
  LEANGRAD_CHECK_RULE(compiles, 0.5, RuleOptions{.order = 1});
}

BOOST_AUTO_TEST_CASE(refuses_a_check_that_would_prove_nothing) {
  const auto same = [](const Tensor& x) { return x; };
  CHECK_THROWS(TypeError, "needs an f32 or f64 argument",
               lg::testing::check_rule(same, lg::tensor({true})));
  CHECK_THROWS(ShapeError, "index 1 is out of range",
               lg::testing::check_rule(same, 1.0, RuleOptions{.frees = {1}}));
}

BOOST_AUTO_TEST_SUITE_END()
