#include "random_program.hpp"

namespace {

using VectorFunction = std::function<Tensor(const Tensor&)>;

// One backward pass for each element of the result.
Tensor row_by_row(const VectorFunction& f, const Tensor& x) {
  const auto [y, pullback] = lg::vjp(f, x);
  const Tensor units = lg::eye(y.numel(), {.dtype = y.dtype()});
  Tensors rows;
  for (std::int64_t i = 0; i < y.numel(); ++i)
    rows.push_back(pullback(lg::reshape(units[i], y.shape()))[0]);
  Shape shape = y.shape();
  for (const std::int64_t size : x.shape()) shape.push_back(size);
  return lg::reshape(lg::stack(rows), shape);
}

// The identity, whose pullback counts its calls and passes the cotangent through a function.
struct Spy {
  static constexpr auto name = "spy";
  int* calls;
  Tensor (*through)(const Tensor&);

  static Tensor forward(const Tensor& x) { return x; }
  auto pullback(lg::Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return [*this](const Tensor& dy) {
      ++*calls;
      return through(dy);
    };
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_jacobian, Fixture)

BOOST_AUTO_TEST_CASE(both_directions_equal_a_loop_over_rows, LARGE) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const Tensors arguments = random_arguments(seed);
      const Tensor weights = lg::randn(rng, {seed % 2 == 0 ? 2 : 12, 1, 1, 1});
      const VectorFunction f = [&](const Tensor& x) {
        const auto member = [&](const Tensor& w) {
          return random_program(seed, {w * x, arguments[1]});
        };
        return seed % 4 < 2 ? lg::vmap(member)(weights) + x : weights * member(weights[0]) + x;
      };
      const Tensor& x = arguments[0];
      CHECK_AGREES(lg::jacobian(f)(x), row_by_row(f, x), 1e-10);
      if (seed % 3 != 0) continue;
      const auto total = [&](const Tensor& at) { return lg::sum(lg::sin(f(at))); };
      CHECK_AGREES(lg::compile(lg::hessian(total))(x), row_by_row(lg::grad(total), x), 1e-9);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_jacobian_can_be_mapped_and_differentiated) {
  const Tensor t = lg::arange(20) / 10;
  const auto decay = [&](const Tensor& p) { return p[0] * lg::exp(-p[1] * t); };
  const auto closed_form = [&](const Tensor& p) {
    return lg::stack({lg::exp(-p[1] * t), -t * decay(p)}, 1);
  };
  const Tensor points = lg::rand(rng, {3, 2});
  CHECK_AGREES(lg::vmap(lg::jacobian(decay))(points)[2], closed_form(points[2]));
  CHECK_AGREES(lg::compile(lg::jacobian(decay))(points[0]), closed_form(points[0]));
  CHECK_AGREES(lg::jacobian(lg::jacobian(decay))(points[0]), row_by_row(closed_form, points[0]));
}

BOOST_AUTO_TEST_CASE(the_steps_do_not_grow_with_the_rows) {
  for (const std::int64_t columns : {3, 200}) {
    const Tensor a = lg::randn(rng, {200, columns});
    const auto jacobian =
        lg::compile(lg::jacobian([&](const Tensor& x) { return lg::sin(lg::matmul(a, x)); }));
    CHECK_AGREES(jacobian(a[0]), lg::unsqueeze(lg::cos(lg::matmul(a, a[0])), 1) * a);
    BOOST_TEST(jacobian.plan(a[0]).recorded_steps < 30U);
  }
}

BOOST_AUTO_TEST_CASE(a_users_pullback_gets_each_row_as_it_is) {
  const Tensor a = lg::abs(lg::randn(rng, {30, 2}));
  int calls = 0;
  const Spy reads{&calls, [](const Tensor& dy) { return lg::tensor(dy.to_vector()); }};
  const Spy detaches{&calls, [](const Tensor& dy) { return lg::detach(dy); }};
  const Spy clips{&calls, [](const Tensor& dy) { return lg::relu(dy); }};
  const auto through = [&](const Spy& spy) {
    return [&](const Tensor& x) { return 1e15 * x[0] - lg::apply(spy, -lg::matmul(a, x)); };
  };
  for (const Spy* spy : {&reads, &detaches}) {
    calls = 0;
    CHECK_AGREES(lg::transpose(lg::jacobian(through(*spy))(a[0]))[1], lg::transpose(a)[1]);
    BOOST_TEST(calls == 30);
    CHECK_AGREES(lg::transpose(lg::jacobian(lg::checkpoint(through(*spy)))(a[0]))[1],
                 lg::transpose(a)[1]);
  }
  CHECK_AGREES(lg::transpose(lg::compile(lg::jacobian(through(detaches)))(a[0]))[1],
               lg::transpose(a)[1]);
  const auto compiled = lg::compile(through(detaches));
  for (int call = 0; call < 2; ++call)
    CHECK_AGREES(lg::transpose(lg::jacobian(compiled)(a[0]))[1], lg::transpose(a)[1]);
  const auto signs = [&](const Tensor& x) { return lg::matmul(a - 0.5, lg::apply(clips, x)); };
  CHECK_AGREES(lg::jacobian(signs)(a[0]), lg::relu(a - 0.5));
}

BOOST_AUTO_TEST_CASE(infinite_columns_give_way_to_rows) {
  const auto f = [](const Tensor& x) {
    const Tensor root = lg::sqrt(x);
    return (root - root) * lg::arange(20);
  };
  CHECK_VALUES(lg::jacobian(f)(lg::scalar(0.0)), std::vector(20, 0.0));
}

BOOST_AUTO_TEST_CASE(a_batch_of_rows_keeps_to_limits_and_budgets, CPU_ONLY) {
  const Tensor data = lg::randn(rng, {20'000, 60}) / 8;
  const auto hessian =
      lg::hessian([&](const Tensor& w) { return lg::sum(lg::softplus(lg::matmul(data, w))); });
  Tensor expected;
  BOOST_TEST(peak_bytes_of([&] { expected = hessian(data[0]); }) < 34'000'000U);
  {
    const Headroom little(2'000'000);
    CHECK_AGREES(hessian(data[0]), expected);
  }

  const auto step = [](const Tensor& x, std::int64_t /*i*/) { return lg::sin(x); };
  const auto last = lg::checkpoint([&](const Tensor& p) {
    return lg::slice(lg::scan(step, p * lg::ones(1000), 60, {.budget_bytes = 200'000}), 0, 0, 10);
  });
  BOOST_TEST(peak_bytes_of([&] { lg::jacobian(last)(1.0); }) < 220'000U);
}

BOOST_AUTO_TEST_SUITE_END()
