#include <array>
#include <stdexcept>

#include "scalar/generic.hpp"

namespace {

using Reals = std::vector<Real>;
using Function = std::function<Real(const Reals&)>;

Numbers gradient_of(const Function& f, const Numbers& x) { return lg::gradient(f, x); }

Real escaped() {
  Real kept;
  gradient_of([&](const Reals& x) { return kept = x[0] * x[0]; }, {2});
  return kept;
}

// y <- y + y 2^-20, with the factor as a second input.
template <class T>
T compound(const std::vector<T>& x, int steps) {
  T y = x[0];
  for (int step = 0; step < steps; ++step) y = y + y * x[1];
  return y;
}

const auto helix = [](const auto& x) {
  return std::vector{x[0] * cos(x[1]), x[0] * sin(x[1]), 2 * x[1], ElementOf<decltype(x)>(7)};
};

const auto opaque = [](double a, double b) { return a * a * b; };
const auto to_any_order = lg::with_gradient(opaque, [](auto a, auto b) {
  return std::array{2 * a * b, a * a};
});
const auto to_first_order = lg::with_gradient(opaque, [](double a, double b) {
  return Numbers{2 * a * b, a * a};
});

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_stream, Fixture)

BOOST_AUTO_TEST_CASE(the_transforms_have_their_closed_forms) {
  const Generic rosenbrock = GENERIC(100 * pow(x[1] - x[0] * x[0], 2) + pow(1 - x[0], 2));
  const Numbers x = {-1, 2};
  CHECK_VALUES(lg::tensor(lg::gradient(rosenbrock, x)), {396, 200});
  CHECK_VALUES(matrix_of(lg::hessian(rosenbrock, x)), {402, 400, 400, 200});
  CHECK_VALUES(lg::tensor(lg::hvp(rosenbrock, x, Numbers{1, -2})), {-398, 0});

  std::vector<Numbers> jacobian;
  CHECK_VALUES(lg::tensor(lg::jacobian(helix, std::array{3, 0}, jacobian)), {3, 0, 0, 7});
  CHECK_VALUES(matrix_of(jacobian), {1, 0, 0, 3, 0, 2, 0, 0});
  CHECK_VALUES(matrix_of(lg::jacobian(rosenbrock, x)), {396, 200});
}

BOOST_AUTO_TEST_CASE(constants_inputs_and_empty_points_are_results) {
  CHECK_VALUES(lg::tensor(gradient_of([](const Reals&) { return 4.0; }, {1, 2})), {0, 0});
  CHECK_VALUES(lg::tensor(gradient_of([](const Reals& x) { return x[1]; }, {1, 2})), {0, 1});
  Numbers none = {1};
  std::vector<Numbers> hessian;
  BOOST_CHECK_EQUAL(lg::hessian(GENERIC(x.size() + 4.0), Numbers(), none, hessian), 4);
  BOOST_CHECK(none.empty() && hessian.empty());
}

BOOST_AUTO_TEST_CASE(sizes_that_do_not_fit_throw) {
  const Generic f = GENERIC(x[0]);
  CHECK_THROWS(ShapeError, "hvp: the direction must be 2 x 1, got 1 x 1",
               lg::hvp(f, Numbers{1, 2}, Numbers{1}));
  CHECK_THROWS(ShapeError, "gradient: the gradient must be 2 x 1, got 3 x 1",
               lg::gradient(f, Numbers{1, 2}, std::array<double, 3>()));
}

BOOST_AUTO_TEST_CASE(a_long_stream_is_counted_and_reused) {
  lg::MemoryReport report;
  const Function f = [&](const Reals& x) {
    const std::size_t before = live_bytes();
    const Real y = compound(x, 100'000);
    report = lg::stream_memory();
    BOOST_CHECK_EQUAL(report.saved_bytes, live_bytes() - before);
    return y;
  };
  CHECK_VALUES(lg::scalar(gradient_of(f, {1, 0x1p-20})[0]), {1.1000629287977000}, 1e-10);
  BOOST_CHECK_EQUAL(report.rows.at(0).entries, 200'000);
  BOOST_CHECK_EQUAL(report.logical_bytes, 100'000 * (24 + 8));
  BOOST_CHECK_LE(report.record_bytes, (65'536 + 1024) * 8);
  BOOST_CHECK_LT(report.saved_bytes, report.logical_bytes + 50'000);

  const std::size_t cached = lg::memory_stats().cached_bytes;
  gradient_of(f, {1, 0});
  BOOST_CHECK_EQUAL(lg::memory_stats().cached_bytes, cached);
  CHECK_THROWS(TapeError, "stream_memory", lg::stream_memory());
}

BOOST_AUTO_TEST_CASE(a_function_of_one_variable_records_nothing) {
  const Function f = [](const Reals& x) {
    const Real y = lgamma(exp(-2 * x[0] / 3) + Real(1));
    BOOST_CHECK_EQUAL(lg::stream_memory().logical_bytes, 0);
    return y;
  };
  BOOST_CHECK_EQUAL(peak_bytes_of([&] { gradient_of(f, {1}); }), 0);
}

BOOST_AUTO_TEST_CASE(a_real_that_outlives_its_stream_throws) {
  const Real old = escaped();
  BOOST_CHECK(old.value() == 4 && old > 3);
  const char* cause = "a Real must be used within the call that made it";
  for (const Function& use : std::vector<Function>{
           [&](const Reals& x) { return x[0] * old; },
           [&](const Reals& x) { return old - x[0]; },
           [&](const Reals&) { return old + 1; },
           [&](const Reals&) { return -old; },
           [&](const Reals&) { return 0 * old; },
           [&](const Reals&) { return exp(old); },
           [&](const Reals&) { return erf(old); },
       }) {
    CHECK_THROWS(TapeError, cause, use({1}));
    CHECK_THROWS(TapeError, cause, gradient_of(use, {1}));
  }
  CHECK_THROWS(TapeError, cause, gradient_of([&](const Reals&) { return old; }, {1}));
}

BOOST_AUTO_TEST_CASE(calls_nest_but_their_reals_do_not_mix) {
  const Function outer = [](const Reals& x) {
    const Real before = x[0] * x[1];
    CHECK_THROWS(TapeError, "an enclosing call",
                 gradient_of([&](const Reals& z) { return z[0] * before; }, {1}));
    return before * gradient_of([](const Reals& z) { return z[0] * z[0]; }, {5})[0];
  };
  CHECK_VALUES(lg::tensor(gradient_of(outer, {2, 3})), {30, 20});
}

BOOST_AUTO_TEST_CASE(an_exception_leaves_nothing_behind) {
  const Function f = [](const Reals& x) { return compound(x, 10'000); };
  const Function fails = [&](const Reals& x) -> Real {
    f(x);
    throw lg::DomainError("the user's own");
  };
  CHECK_THROWS(DomainError, "the user's own", gradient_of(fails, {1, 0}));
  for (const std::size_t room : {0, 100'000, 500'000}) {
    const Headroom headroom(room);
    CHECK_THROWS(OutOfMemory, "gradient: asked for", gradient_of(f, {1, 0}));
  }
  CHECK_VALUES(lg::tensor(gradient_of(f, {1, 0})), {1, 10'000});
}

BOOST_AUTO_TEST_CASE(a_second_derivative_is_never_silently_lost) {
  const auto narrows = [](const auto& x) {
    Real total = 1;
    total += x[0] * x[0];
    return total;
  };
  CHECK_VALUES(lg::tensor(lg::gradient(narrows, Numbers{3})), {6});
  CHECK_THROWS(TapeError, "must be generic", lg::hessian(narrows, Numbers{3}));
}

BOOST_AUTO_TEST_CASE(an_external_function_brings_its_own_gradient) {
  const Generic f = GENERIC(to_any_order(x[0], 2 * x[1]) + to_any_order(1, x[1]));
  BOOST_CHECK_EQUAL(f(Numbers{3, 5}), 95);
  CHECK_VALUES(lg::tensor(lg::gradient(f, Numbers{3, 5})), {60, 19});
  CHECK_VALUES(matrix_of(lg::hessian(f, Numbers{3, 5})), {20, 12, 12, 0});

  const auto on_real = lg::with_gradient(opaque, [](const Real& a, const Real& b) {
    return std::array{2 * a * b, a * a};
  });
  CHECK_VALUES(matrix_of(lg::hessian([&](auto& x) { return on_real(x[0], x[1]); }, Numbers{3, 5})),
               {10, 6, 6, 0});
  const auto curvature = [](const auto& x) {
    return lg::hessian([](const auto& z) { return to_any_order(z[0], z[1]); }, x)[0][0];
  };
  CHECK_VALUES(lg::tensor(lg::gradient(curvature, Numbers{3, 5})), {0, 2});

  const Generic g = GENERIC(to_first_order(x[0], x[1]));
  CHECK_VALUES(lg::tensor(lg::gradient(g, Numbers{3, 5})), {30, 9});
  CHECK_THROWS(TapeError, "with_gradient: for a second derivative", lg::hessian(g, Numbers{3, 5}));

  const auto twice = lg::with_gradient([](const Numbers& x) { return 2 * (x[0] + x[1]); },
                                       [](const Numbers&) {
                                         return Numbers{2, 2};
                                       });
  CHECK_VALUES(lg::tensor(gradient_of(twice, {1, 2})), {2, 2});
  CHECK_THROWS(ShapeError, "each of the 3 elements", gradient_of(twice, {1, 2, 3}));
}

BOOST_AUTO_TEST_CASE(a_vector_function_brings_its_own_adjoint) {
  const auto sums = lg::with_vjp(
      [](const Numbers& x) {
        return Numbers{x[0] * x[1], x[0] + x[1], 7};
      },
      [](const Numbers& x, const Numbers& y, const Numbers& dy) {
        return Numbers{dy[0] * y[0] / x[0] + dy[1], dy[0] * x[0] + dy[1]};
      });
  const auto f = [&](const auto& x) { return sums(std::array{2 * x[0], x[0] * x[1]}); };
  CHECK_VALUES(lg::tensor(f(Numbers{3, 5})), {90, 21, 7});
  CHECK_VALUES(matrix_of(lg::jacobian(f, Numbers{3, 5})), {60, 18, 7, 3, 0, 0});
  CHECK_VALUES(matrix_of(lg::forward_jacobian(f, Numbers{3, 5})), {60, 18, 7, 3, 0, 0});
  const auto on_tensors = [&](const Tensor& x) { return lg::apply_scalar<std::vector>(f, x); };
  CHECK_VALUES(lg::jvp(on_tensors, lg::tensor({3.0, 5.0}), lg::tensor({1.0, 1.0})).tangent,
               {78, 10, 0});

  const Function counted = [&](const Reals& x) {
    const Real y = sums(x)[0];
    BOOST_CHECK_EQUAL(lg::stream_memory().saved_bytes, 2 * 12 + (2 + 3) * 8);
    return y;
  };
  CHECK_VALUES(lg::tensor(gradient_of(counted, {3, 5})), {5, 3});
  CHECK_THROWS(TapeError, "with_vjp: its functions take double",
               lg::hessian([&](const auto& x) { return sums(x)[0]; }, Numbers{3, 5}));
  CHECK_THROWS(ShapeError, "each of the 3 of the argument, got 2",
               gradient_of([&](const Reals& x) { return sums(x)[0]; }, {1, 2, 3}));
}

BOOST_AUTO_TEST_CASE(preaccumulation_keeps_only_the_jacobian) {
  const Generic f = GENERIC(
      lg::preaccumulate([](const auto& z, int steps) { return compound(z, steps); }, x, 1000) *
      x[0]);
  const Function counted = [&](const Reals& x) {
    const Real y = f(x);
    BOOST_CHECK_EQUAL(lg::stream_memory().logical_bytes, 24 + 24);
    return y;
  };
  CHECK_VALUES(lg::tensor(gradient_of(counted, {3, 0})), {6, 9000});
  CHECK_VALUES(matrix_of(lg::hessian(f, Numbers{3, 0})), {2, 6000, 6000, 9 * 999'000});

  const auto several = [](const Reals& x) {
    return lg::preaccumulate(helix, Reals{x[0] * x[1], x[1]});
  };
  CHECK_VALUES(matrix_of(lg::jacobian(several, Numbers{3, 0})), {0, 3, 0, 0, 0, 2, 0, 0});
  const Function captures = [](const Reals& x) {
    return lg::preaccumulate([&](const Real& a) { return a * x[1]; }, x[0]);
  };
  CHECK_THROWS(TapeError, "preaccumulate: a Real must be used within",
               gradient_of(captures, {1, 2}));
}

BOOST_AUTO_TEST_SUITE_END()
