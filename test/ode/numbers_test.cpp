#include <array>
#include <cmath>
#include <list>

#include <leangrad/eigen.hpp>

#include "ode/equations.hpp"

namespace {

// The sum of the squares of a logistic curve, from its start and its two parameters.
struct SolvedSquares {
  auto operator()(const auto& x) const {
    const auto path =
        lg::odeint(LogisticGrowth(), x[0], {0.5, 0.75, 1.5}, std::array{x[1], x[2]}, options);
    return path[0][0] * path[0][0] + path[1][0] * path[1][0] + path[2][0] * path[2][0];
  }

  OdeOptions options;
};

struct ExactSquares {
  auto operator()(const auto& x) const {
    const auto at = [&](double t) {
      return lg::square(LogisticGrowth::solution(t, x[0], x[1], x[2]));
    };
    return at(0) + at(0.25) + at(1);
  }
};

Numbers growth_point() { return {0.3, 1.5, 0.8}; }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ode_numbers, Fixture, CPU_ONLY)

TEST_EACH_METHOD(has_derivatives_in_every_mode) {
  const SolvedSquares f{options};
  const Numbers x = growth_point();
  const Tensor slopes = lg::tensor(lg::gradient(ExactSquares(), x));
  const Tensor curvatures = stacked_rows(lg::hessian(ExactSquares(), x));
  CHECK_VALUES(lg::scalar(f(x)), {ExactSquares()(x)}, 1e-8);
  CHECK_AGREES(lg::tensor(lg::gradient(f, x)), slopes, 1e-8);
  CHECK_AGREES(lg::tensor(lg::forward_jacobian<2>(f, x)[0]), slopes, 1e-8);
  CHECK_AGREES(stacked_rows(lg::hessian(f, x)), curvatures, 1e-7);
  CHECK_AGREES(lg::tensor(lg::hvp(f, x, x)), lg::matmul(curvatures, lg::tensor(x)), 1e-7);
  const auto on_tensor = [&](const Tensor& at) { return lg::apply_scalar<std::vector>(f, at); };
  CHECK_AGREES(lg::hessian(on_tensor)(lg::tensor(x)), curvatures, 1e-7);
}

BOOST_AUTO_TEST_CASE(calls_nest_to_the_second_order) {
  const SolvedSquares f{{.rtol = 1e-10, .atol = 1e-10}};
  const Numbers x = growth_point();
  const Tensor curvatures = stacked_rows(lg::hessian(ExactSquares(), x));
  const auto backwards = [&](const auto& at) { return lg::gradient(f, at); };
  const auto forwards = [&](const auto& at) { return lg::forward_jacobian<1>(f, at)[0]; };
  CHECK_AGREES(stacked_rows(lg::jacobian(backwards, x)), curvatures, 1e-7);
  CHECK_AGREES(stacked_rows(lg::jacobian(forwards, x)), curvatures, 1e-7);
  CHECK_AGREES(stacked_rows(lg::forward_jacobian<2>(backwards, x)), curvatures, 1e-7);
  CHECK_AGREES(stacked_rows(lg::forward_jacobian<2>(forwards, x)), curvatures, 1e-7);
  CHECK_THROWS(TapeError, "odeint: it has first and second derivatives, but not a third",
               lg::hessian([&](const auto& at) { return forwards(at)[0]; }, x));
}

TEST_EACH_METHOD(controls_the_error_of_derivatives_at_rest) {
  options.rtol = options.atol = 1e-8;
  const auto position = [&](bool is_squared) {
    return [=](const auto& p) {
      return lg::odeint(ForcedSpring{is_squared}, {0, 0}, {0, 10}, p, options)[1][0];
    };
  };
  const double slope = 1.83907152907645;
  const auto squared_slope = [&](const auto& p) { return lg::derivative(position(true), p); };
  const auto residual = [&](const auto& p) { return lg::square(position(false)(p)); };
  CHECK_VALUES(lg::tensor({lg::gradient(position(false), Numbers{0})[0],
                           lg::derivative(position(false), 0.0),
                           lg::hessian(position(true), Numbers{0})[0][0] / 2,
                           lg::derivative(squared_slope, 0.0) / 2,
                           std::sqrt(lg::hessian(residual, Numbers{0})[0][0] / 2)}),
               Numbers(5, slope), 1e-7);
}

// With more outputs than inputs the stream is swept forwards.
TEST_EACH_METHOD(has_a_jacobian_for_the_start_and_the_times) {
  const auto solved = [&](const auto& x) {
    std::vector times{x[1], 2 * x[1], x[2], x[2] + 1, x[2] + 2};
    auto column = times;
    const auto path = lg::odeint(LogisticGrowth(), x[0], times, {1.5, 0.8}, options);
    for (std::size_t i = 0; i < times.size(); ++i) column[i] = path[i][0];
    return column;
  };
  const auto exact = [](const auto& x) {
    std::vector column{x[1], 2 * x[1], x[2], x[2] + 1, x[2] + 2};
    for (auto& each : column) each = LogisticGrowth::solution(each - x[1], x[0], 1.5, 0.8);
    return column;
  };
  const Numbers x = {0.3, 0.2, 1};
  const Tensor expected = stacked_rows(lg::jacobian(exact, x));
  const auto last = [&](const auto& at) { return solved(at).back(); };
  CHECK_AGREES(stacked_rows(lg::jacobian(solved, x)), expected, 1e-8);
  CHECK_AGREES(stacked_rows(lg::forward_jacobian<2>(solved, x)), expected, 1e-8);
  CHECK_AGREES(lg::tensor(lg::gradient(last, x)), expected[4], 1e-8);
  CHECK_THROWS(TapeError, "odeint: for a second derivative the times must be constant",
               lg::hessian(last, x));
}

TEST_EACH_METHOD(records_one_rule) {
  const auto f = [&](const std::vector<lg::Real>& p) {
    const auto path = lg::odeint(Predation(), {1.2, 0.7}, {0, 1, 2, 3}, p, options);
    const lg::MemoryReport report = lg::stream_memory();
    // 40 bytes link it to three operands. It has the Jacobian, or else nine inputs and a witness.
    const bool is_forward = options.sensitivity == OdeSensitivity::forward;
    BOOST_TEST(report.saved_bytes == 40 + 8U * (is_forward ? 8 * 3 : 9 + 3));
    BOOST_TEST(report.rows.front().name == "odeint");
    BOOST_TEST(report.rows.back().entries == 0U);
    return path[3][0];
  };
  lg::gradient(f, Numbers{1.1, 0.6, 0.9});
}

// The power of a negative number has no derivative for its exponent.
TEST_EACH_METHOD(a_constant_parameter_needs_no_derivative) {
  const auto rhs = [](double /*t*/, const auto& y, const auto& p) {
    using std::pow;
    return std::list{p[0] * pow(y[0], p[1])};
  };
  const auto f = [&](const std::vector<lg::Real>& x) {
    return lg::odeint(rhs, -1, {0, 1}, std::vector<lg::Real>{x[0], 2}, options)[1][0];
  };
  // y = -1 / (1 + p t)
  CHECK_VALUES(lg::tensor(lg::gradient(f, Numbers{3})), {1.0 / 16}, 1e-8);
}

BOOST_AUTO_TEST_CASE(takes_eigen_vectors_and_constant_tensors) {
  const auto rhs = [](double /*t*/, const auto& y, const auto& p) {
    using Vector = Eigen::Vector2<typename std::remove_cvref_t<decltype(y)>::value_type>;
    return (-Vector::Map(p.data()).cwiseProduct(Vector::Map(y.data()))).eval();
  };
  const auto f = [&](const Eigen::Vector2<lg::Real>& p) {
    const auto path = lg::odeint(rhs, Eigen::Vector2d(1, 3), lg::tensor({0.0, 1.0}), 2 * p);
    return path[1][0] + path[1][1];
  };
  CHECK_VALUES(lg::from_eigen(lg::gradient(f, Eigen::Vector2d(0.5, 1))),
               {-2 * std::exp(-1), -6 * std::exp(-2)}, 1e-7);
}

BOOST_AUTO_TEST_CASE(the_adjoint_takes_over_beyond_sixteen_inputs) {
  const auto saved_numbers = [](std::size_t count) {
    std::size_t bytes = 0;
    const auto f = [&](const std::vector<lg::Real>& p) {
      const auto path = lg::odeint(Decays(), Numbers(count, 1), {0, 1}, p);
      bytes = lg::stream_memory().saved_bytes;
      return path[1][0];
    };
    CHECK_VALUES(lg::scalar(lg::gradient(f, Numbers(count, 1))[0]), {-std::exp(-1)}, 1e-7);
    return bytes / sizeof(double) - (3 * count + 1) / 2;  // Without the links to the operands.
  };
  BOOST_TEST(saved_numbers(16) == 2U * 16 * 16);
  BOOST_TEST(saved_numbers(17) == 3U * 17 + 3);
}

BOOST_AUTO_TEST_SUITE_END()
