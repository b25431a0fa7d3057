// Each routine runs inside apply_scalar, at sizes on both sides of its switch to a rule. Its values
// are compared with those of the tensor operation, and its derivatives with finite differences.
#include "leangrad/scalar/matrix.hpp"

#include "scalar/generic.hpp"

namespace {

namespace detail = lg::detail;

enum class Routine : std::uint8_t { product, lower, unit_upper, solve, cholesky, update, lu };

template <class T>
detail::Strided<T> square_of(std::vector<T>& x) {
  const auto n = static_cast<std::ptrdiff_t>(std::sqrt(x.size()));
  return {x.data(), n, n, n, 1};
}

template <class T>
std::vector<T> run(Routine routine, std::vector<T> first, std::vector<T> second) {
  const detail::Strided<T> a = square_of(first);
  const detail::Strided<T> b = square_of(second);
  std::vector<T> total = first;
  std::vector<int> swaps(a.rows);
  switch (routine) {
    case Routine::product:
      detail::add_product(square_of(total), second[0], a.read_only(), b.transposed().read_only());
      return total;
    case Routine::lower:
    case Routine::unit_upper:
      detail::substitute(a.read_only(), routine != Routine::lower, routine != Routine::lower, b);
      return second;
    case Routine::solve:
      detail::solve_in_place(a.read_only(), b);
      return second;
    case Routine::cholesky:
      BOOST_REQUIRE_EQUAL(detail::factor_cholesky(a), -1);
      break;
    case Routine::update:
      BOOST_REQUIRE_EQUAL(detail::update_cholesky(a, b.block(0, 0, b.rows, 1), T(0.5)), -1);
      break;
    case Routine::lu:
      detail::factor_lu(a, swaps);
  }
  return first;
}

Tensor applied(Routine routine, const Tensor& a, const Tensor& b) {
  const auto f = [routine](const auto& x, const auto& y) { return run(routine, x, y); };
  return lg::reshape(lg::apply_scalar<std::vector>(f, a, b), a.shape());
}

// Unlike a reversal, it is not its own inverse.
Tensor shifted(const Tensor& a) {
  return lg::cat({lg::slice(a, 0, 1, a.size(0)), lg::slice(a, 0, 0, 1)});
}

Tensor expected(Routine routine, const Tensor& a, const Tensor& b) {
  const Tensor lower = lg::tril(a);
  const Tensor v = lg::select(b, 1, 0);
  switch (routine) {
    case Routine::product:
      return a + b[0][0] * lg::matmul(a, lg::transpose(b));
    case Routine::lower:
      return lg::solve_triangular(a, b, {.upper = false});
    case Routine::unit_upper:
      return lg::solve_triangular(a, b, {.upper = true, .unitriangular = true});
    case Routine::solve:
      return lg::solve(a, b);
    case Routine::cholesky:
      return lg::cholesky(a) + lg::triu(a, 1);
    case Routine::update:
      return lg::cholesky(lg::matmul(lower, lg::transpose(lower)) + 0.5 * lg::outer(v, v)) +
             lg::triu(a, 1);
    default:
      return lg::lu_factor(a).lu;
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_matrix, Fixture)

BOOST_AUTO_TEST_CASE(every_routine_is_right_to_second_order) {
  using enum Routine;
  for (const Routine routine : {product, lower, unit_upper, solve, cholesky, update, lu}) {
    for (const std::int64_t n : {3, 17}) {
      BOOST_TEST_INFO_SCOPE("routine " << static_cast<int>(routine) << ", size " << n);
      const Tensor noise = lg::randn(rng, {n, n}) / 16;
      const Tensor pivots =
          3 * (routine == lu || routine == solve ? shifted(lg::eye(n)) : lg::eye(n));
      const Tensor a = pivots + noise;
      const Tensor b = lg::randn(rng, {n, n});
      const auto ours = [=](const Tensor& x) { return applied(routine, x, b); };
      CHECK_AGREES(lg::vjp(ours, a).value, expected(routine, a, b));
      // The sweep forwards must be the transpose of the sweep backwards.
      const Tensor pulled = lg::vjp(ours, a).pullback(b)[0];
      CHECK_AGREES(lg::sum(lg::jvp(ours, a, a * b).tangent * b), lg::sum(pulled * a * b), 1e-10);
      LEANGRAD_CHECK_RULE(
          [&](const Tensor& x, const Tensor& y) { return applied(routine, pivots + x, y); }, noise,
          b, RuleOptions{.max_saved_bytes = 65'536, .frees = {0, 1}});
    }
  }
}

BOOST_AUTO_TEST_CASE(the_tape_grows_as_the_square_of_the_size) {
  using enum Routine;
  constexpr std::int64_t n = 128;
  const Tensor a = lg::randn(rng, {n, n}) / 16 + 3 * lg::eye(n);
  for (const auto& [routine, bytes_per_element] :
       {std::pair(product, 88), {lower, 40}, {solve, 41}, {cholesky, 110}, {lu, 20}}) {
    const auto f = [routine = routine](const Tensor& x) { return applied(routine, x, x); };
    BOOST_CHECK_LE(lg::vjp(f, a).pullback.memory().saved_bytes, bytes_per_element * n * n);
  }
}

BOOST_AUTO_TEST_CASE(a_nan_in_an_unused_row_spoils_no_derivative) {
  using enum Routine;
  for (const Routine routine : {product, lower, cholesky}) {
    for (const std::int64_t n : {3, 17}) {
      BOOST_TEST_INFO_SCOPE("routine " << static_cast<int>(routine) << ", size " << n);
      const Tensor a = 3 * lg::eye(n) + lg::randn(rng, {n, n}) / 16;
      const Tensor b = lg::randn(rng, {n, n});
      const Tensor spoiled =
          lg::where(lg::reshape(lg::arange(n) == n - 1, {n, 1}), not_a_number, a);
      const auto f = [&](const Tensor& x, const Tensor& base) {
        return lg::sum(lg::square(lg::slice(applied(routine, base + x, b + x), 0, 0, n - 1)));
      };
      const Tensor x = lg::zeros({n, n});
      CHECK_AGREES(lg::grad(f)(x, spoiled), lg::grad(f)(x, a));
      CHECK_AGREES(lg::hvp(f, x, b, spoiled), lg::hvp(f, x, b, a));
    }
  }
}

BOOST_AUTO_TEST_CASE(singular_matrices_are_right_or_throw) {
  const auto determinant = [](const Tensor& a) {
    return lg::prod(lg::diagonal(applied(Routine::lu, a, a)));
  };
  CHECK_VALUES(lg::grad(determinant)(lg::tensor({{2, 4}, {1, 2}})), {2, -1, -4, 2});
  CHECK_THROWS(LinalgError, "as pivot 0 is", lg::grad(determinant)(lg::tensor({{0, 1}, {0, 2}})));
  CHECK_THROWS(LinalgError, "solve: A must not be singular",
               applied(Routine::solve, lg::ones({2, 2}), lg::eye(2)));
  CHECK_THROWS(ShapeError, "got 2 x 2 and 3 x 3", applied(Routine::solve, lg::eye(2), lg::eye(3)));

  std::vector<Real> indefinite = {1, 3, 3, 1};
  BOOST_CHECK_EQUAL(detail::factor_cholesky(square_of(indefinite)), 1);
}

BOOST_AUTO_TEST_SUITE_END()
