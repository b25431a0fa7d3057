#include <array>
#include <tuple>

#include "support.hpp"

namespace {

struct Product {
  static constexpr auto name = "product";
  static Tensor forward(const Tensor& a, const Tensor& b) { return a * b; }
  static auto pullback(lg::Capture& capture, const Tensor& a, const Tensor& b,
                       const Tensor& /*y*/) {
    return
        [to_a = lg::ProjectTo(a), to_b = lg::ProjectTo(b), a = capture.save_if(capture.needs(1), a),
         b = capture.save_if(capture.needs(0), b)](const Tensor& dy) {
          return std::tuple(b ? to_a(dy * *b) : Tensor(), a ? to_b(dy * *a) : Tensor());
        };
  }
};

struct ExpAndInverse {
  static constexpr auto name = "exp_and_inverse";
  using Pair = std::array<Tensor, 2>;
  static Pair forward(const Tensor& x) { return {lg::exp(x), lg::exp(-x)}; }
  static auto pullback(lg::Capture& capture, const Tensor& /*x*/, const Pair& y) {
    return [up = capture.save(y[0])](const Pair& dy, lg::Gradients& gradients) {
      if (dy[0].defined()) gradients.add(0, dy[0] * *up);
      if (dy[1].defined()) gradients.add(0, -dy[1] / *up);
    };
  }
};

struct Leaky {
  std::string name = "leaky";
  std::vector<double> slopes = {0.1, 1};

  auto forward(lg::Needs needs, const Tensor& x) const {
    return lg::WithResidual{lg::where(x > 0, slopes[1], slopes[0]) * x,
                            needs(0) ? x > 0 : Tensor()};
  }
  auto pullback(lg::Capture& capture, const Tensor& /*x*/, const Tensor& /*y*/,
                const Tensor& positive) const {
    return [positive = capture.save(positive), slopes = capture.keep(slopes)](const Tensor& dy) {
      return lg::where(*positive, slopes->at(1), slopes->at(0)) * dy;
    };
  }
};

// The identity, with any closure over its saved input.
template <class Backward>
struct Identity {
  static constexpr auto name = "identity";
  static Tensor forward(const Tensor& x) { return x; }
  static auto pullback(lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) {
    return [x = capture.save(x)](const Tensor& dy) { return Backward()(*x, dy); };
  }
};

template <class Backward>
auto sum_with_pullback(Backward /*backward*/) {
  return [](const Tensor& x) { return lg::sum(lg::apply(Identity<Backward>{}, x)); };
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_apply, Fixture)

BOOST_AUTO_TEST_CASE(a_rule_with_broadcast_inputs) {
  const auto product = [](const auto& a, const auto& b) { return lg::apply(Product{}, a, b); };
  LEANGRAD_CHECK_RULE(product, lg::randn(rng, {3, 1}), lg::randn(rng, 4),
                      RuleOptions{.max_saved_bytes = 56, .order = 3});
  LEANGRAD_CHECK_RULE(product, lg::randn(rng, 3), lg::randn(rng, 3),
                      RuleOptions{.max_saved_bytes = 24, .frees = {0}, .constants = {1}});
  BOOST_CHECK_EQUAL(product(lg::ones(2, {.dtype = lg::f32}), 2.0).dtype(), lg::f32);
}

BOOST_AUTO_TEST_CASE(a_rule_with_two_outputs) {
  const auto both = [](const Tensor& x) { return lg::apply(ExpAndInverse{}, x); };
  LEANGRAD_CHECK_RULE(both, lg::randn(rng, 3), RuleOptions{.max_saved_bytes = 24, .frees = {0}});
  LEANGRAD_CHECK_RULE([&](const Tensor& x) { return both(x)[1]; }, lg::randn(rng, 3));
}

BOOST_AUTO_TEST_CASE(a_rule_with_a_residual_and_a_kept_object) {
  const auto leaky = [](const Tensor& x) { return lg::apply(Leaky{}, x); };
  LEANGRAD_CHECK_RULE(leaky, lg::randn(rng, 5), RuleOptions{.max_saved_bytes = 5, .frees = {0}});
  const lg::MemoryReport report = lg::vjp(leaky, lg::ones(5)).pullback.memory();
  BOOST_CHECK_EQUAL(report.rows.at(0).name, "leaky");
  BOOST_CHECK_EQUAL(report.closure_bytes, 2 * 8 + 32 + sizeof(std::vector<double>) + 2 * 8);
}

BOOST_AUTO_TEST_CASE(a_gradient_of_the_wrong_kind_names_its_rule) {
  const Tensor x = lg::ones(3);
  const auto narrow =
      sum_with_pullback([](const Tensor& /*x*/, const Tensor& dy) { return dy[0]; });
  const auto single =
      sum_with_pullback([](const Tensor& /*x*/, const Tensor& dy) { return dy.to(lg::f32); });
  const auto twice = sum_with_pullback([](const Tensor& /*x*/, const Tensor& dy) {
    return Tensors{dy, dy};
  });
  CHECK_THROWS(ShapeError, "identity: the gradient of input 0 must have shape [3], got []",
               lg::grad(narrow)(x));
  CHECK_THROWS(TypeError, "identity: the gradient of input 0 must be f64, got f32",
               lg::grad(single)(x));
  CHECK_THROWS(ShapeError, "identity: the pullback must return 1 gradients", lg::grad(twice)(x));
}

BOOST_AUTO_TEST_CASE(a_pullback_cannot_read_a_tracked_value) {
  const auto reads =
      sum_with_pullback([](const Tensor& x, const Tensor& dy) { return dy * x.item(); });
  CHECK_VALUES(lg::grad(reads)(2.0), {2});
  CHECK_THROWS(TapeError, "item: a rule must not read a tracked value", lg::hessian(reads)(2.0));
}

BOOST_AUTO_TEST_CASE(forward_cannot_use_a_tracked_member) {
  struct Scale : Identity<std::multiplies<>> {
    const Tensor* factor;
    Tensor forward(const Tensor& x) const { return x * *factor; }
  };
  const auto f = [](const Tensor& x) { return lg::apply(Scale{{}, &x}, x); };
  struct Read : Scale {
    Tensor forward(const Tensor& x) const { return x * factor->item(); }
  };
  CHECK_THROWS(TapeError, "a rule must not read a tracked value", lg::grad([](const Tensor& x) {
                 return lg::apply(Read{{{}, &x}}, x);
               })(1.0));
  CHECK_THROWS(TapeError, "forward must get every tracked tensor as an input", lg::grad(f)(1.0));
}

BOOST_AUTO_TEST_CASE(a_projector_sums_casts_and_restores_a_structure) {
  const Tensor like = lg::zeros({2, 2}, {.dtype = lg::f32});
  const Tensor cotangent = lg::expand(lg::tensor({1.0, 2.0, 4.0, 8.0}, {2, 2}), {3, 2, 2});
  BOOST_CHECK_EQUAL(lg::ProjectTo(like)(cotangent).dtype(), lg::f32);
  CHECK_VALUES(lg::ProjectTo(like)(cotangent), {3, 6, 12, 24});
  CHECK_VALUES(lg::ProjectTo(like, lg::Structure::diagonal)(cotangent), {3, 0, 0, 24});
  CHECK_VALUES(lg::ProjectTo(like, lg::Structure::lower)(cotangent), {3, 0, 12, 24});
  CHECK_VALUES(lg::ProjectTo(like, lg::Structure::upper)(cotangent), {3, 6, 0, 24});
  CHECK_VALUES(lg::ProjectTo(like, lg::Structure::symmetric)(cotangent), {3, 9, 9, 24});
  CHECK_THROWS(ShapeError, "must be a broadcast of [2, 2], got [3]",
               lg::ProjectTo(like)(lg::ones(3)));
  CHECK_THROWS(ShapeError, "a structure needs square matrices",
               lg::ProjectTo(lg::ones(3), lg::Structure::lower));
}

BOOST_AUTO_TEST_CASE(a_projector_holds_any_shape) {
  Shape widest = std::vector(8, 128);
  for (const int size : {1, 1, 1, 1, 1, 2, 2, 2}) widest.push_back(size);
  for (const Shape& shape : {Shape(), Shape(0, 127, 128), Shape((1LL << 60) - 1), widest}) {
    BOOST_CHECK_EQUAL(lg::ProjectTo(lg::expand(0.0, shape)).shape(), shape);
  }
}

BOOST_AUTO_TEST_SUITE_END()
