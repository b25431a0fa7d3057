#include "core/memory/allocator.hpp"
#include "ops/table.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_views, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"expand", OF_X(lg::expand(x[0], {2, -1, -1})), 0},
      {"reshape", OF_X(lg::reshape(x[0], {2, -1})), 0},
      {"transpose", OF_X(lg::transpose(x[0])), 0},
      {"slice", OF_X(lg::slice(x[0], 1, 1, 3)), 0},
      {"stepped slice", OF_X(lg::slice(x[0], 1, -1, 0, -2)), 0},
      {"overlapping slices", OF_X(lg::slice(x[0], 0, 1, INT64_MAX) * lg::slice(x[0], 0, 0, -1)),
       64},
      {"select", OF_X(lg::select(x[0], 1, -1)), 0},
      {"permute", OF_X(lg::permute(lg::expand(x[0], {2, -1, -1}), {2, 0, -2})), 0},
      {"squeeze", OF_X(lg::squeeze(lg::slice(x[0], 1, 2, 3))), 0},
      {"unsqueeze", OF_X(lg::unsqueeze(x[0], -2)), 0},
      {"flip", OF_X(lg::flip(x[0], {0, 1})), 0},
      {"cast up", OF_X(x[0].to(lg::f64)), 0},
      {"cast down", OF_X(x[0].to(lg::f32)), 0},
  });
}

BOOST_AUTO_TEST_CASE(slices_follow_python) {
  const Tensor x = lg::arange(6);
  CHECK_VALUES(lg::slice(x, 0, -2, 100), {4, 5});
  CHECK_VALUES(lg::slice(x, 0, 1, 6, 2), {1, 3, 5});
  CHECK_VALUES(lg::slice(x, 0, 100, -100, -4), {5, 1});
  CHECK_VALUES(lg::slice(x, 0, INT64_MAX, INT64_MIN, INT64_MIN), {5});
  CHECK_VALUES(lg::slice(x, 0, 4, 2), {});
}

BOOST_AUTO_TEST_CASE(reshape_copies_only_when_it_must) {
  const Tensor x = lg::reshape(lg::arange(24), {4, 6});
  const Tensor columns = lg::slice(x, 1, 0, 4);
  BOOST_CHECK_EQUAL(peak_bytes_of([&] { lg::reshape(columns, {2, 2, 2, 2}); }), 0);
  CHECK_VALUES(lg::reshape(columns, {2, 8})[1], {12, 13, 14, 15, 18, 19, 20, 21});
  BOOST_CHECK_EQUAL(lg::reshape(lg::zeros({0, 3}), {3, -1}).shape(), Shape(3, 0));
}

BOOST_AUTO_TEST_CASE(casts) {
  const Tensor x = lg::tensor({-1.7, 0.0, 2.9});
  CHECK_VALUES(x.to(lg::i64), {-1, 0, 2});
  CHECK_VALUES(x.to(lg::boolean), {1, 0, 1});
  BOOST_CHECK_EQUAL(lg::expand(x, {1000, 3}).to(lg::f32).storage_bytes(), 12);
  CHECK_THROWS(DomainError, "to become i64, got inf at index [1]", (1 / x).to(lg::i64));
}

BOOST_AUTO_TEST_CASE(axes_move) {
  const Tensor x = lg::reshape(lg::arange(6), {1, 2, 3});
  CHECK_VALUES(lg::permute(x, {2, 0, 1}), {0, 3, 1, 4, 2, 5});
  CHECK_VALUES(lg::flip(x, -1), {2, 1, 0, 5, 4, 3});
  BOOST_CHECK_EQUAL(lg::squeeze(lg::unsqueeze(x, 3), {0, 1}).shape(), Shape(2, 3, 1));
  CHECK_VALUES(lg::linspace(0.1, 0.7, 4), {0.1, 0.3, 0.5, 0.7});
  CHECK_VALUES(lg::linspace(-1e308, 1e308, 3), {-1e308, 0, 1e308});
  CHECK_VALUES(lg::linspace(2, 5, 1), {2});
  CHECK_THROWS(ShapeError, "permute: axes must not repeat", lg::permute(x, {0, 0, 1}));
  CHECK_THROWS(ShapeError, "unsqueeze: the rank must be at most 16",
               lg::unsqueeze(lg::ones(std::vector(16, 1)), 0));
}

// Work is counted as the bytes that the backward pass allocates. Linear work doubles with the rows.
BOOST_AUTO_TEST_CASE(a_loop_over_rows_has_a_linear_backward_pass) {
  using Take = std::function<Tensor(const Tensor&, std::int64_t)>;
  const std::vector<Take> ways = {
      [](const Tensor& x, std::int64_t i) { return x[i]; },
      [](const Tensor& x, std::int64_t i) { return lg::select(lg::transpose(x), 1, i); },
      [](const Tensor& x, std::int64_t i) {
        return lg::flip(lg::reshape(x, {2, -1, 100}), 2)[i % 2][i / 2];
      },
      [](const Tensor& x, std::int64_t i) { return lg::slice(x, 0, i, i + 1); },
      [](const Tensor& x, std::int64_t i) { return lg::chunk(x, {.size = 1})[i]; },
      [](const Tensor& x, std::int64_t i) {
        return lg::index_select(x, 0, lg::scalar(i, {.dtype = lg::i64}));
      },
  };
  for (const Take& take : ways) {
    const auto squares = [&](const Tensor& x) {
      Tensor total = lg::scalar(0.0);
      for (std::int64_t i = 0; i < x.size(0); ++i) total += lg::sum(lg::square(take(x, i)));
      return total;
    };
    const auto work = [&](const auto& f, int rows, double value, double slope) {
      const auto recorded = lg::vjp(f, lg::full({rows, 100}, 0.5));
      const lg::detail::ThreadUsage usage;
      CHECK_VALUES(recorded.pullback(1.0)[0], std::vector(rows * 100UL, slope));
      CHECK_VALUES(recorded.value, {value});
      return static_cast<double>(usage.taken_bytes());
    };
    const auto slopes = [&](const Tensor& x) { return lg::sum(lg::grad(squares)(x)); };
    BOOST_CHECK_LE(work(squares, 128, 3200, 1) / work(squares, 64, 1600, 1), 2.5);
    BOOST_CHECK_LE(work(slopes, 128, 12'800, 2) / work(slopes, 64, 6400, 2), 2.5);
  }
}

BOOST_AUTO_TEST_CASE(what_follows_an_expansion_never_stores_it_in_the_backward_pass) {
  const std::vector<OperationRow> rows = {
      {"select", OF_X(x[0][1]), 0},
      {"slice", OF_X(lg::slice(lg::slice(x[0], 0, 1, INT64_MAX), 2, 1, 3)), 0},
      {"chunk", OF_X(lg::chunk(x[0], 2)[1]), 0},
      {"transpose", OF_X(lg::transpose(x[0], 0, 2)), 0},
      {"reshape", OF_X(lg::reshape(x[0], {2, -1, 12})), 0},
      {"sum", OF_X(lg::sum(x[0], 1)), 0},
      {"cast", OF_X(x[0].to(lg::f32)), 0},
      {"pointwise", OF_X(lg::exp(x[0]) * 2.0), 0},
  };
  for (const OperationRow& row : rows) {
    BOOST_TEST_CONTEXT(row.name) {
      const auto expanded = [&](const Tensor& w, int copies) {
        return row.apply({lg::expand(w, {copies, 3, 4})});
      };
      const Tensor w = lg::randn(rng, {3, 4});
      LEANGRAD_CHECK_RULE([&](const Tensor& a) { return expanded(a, 4); }, w);

      const Tensor weights = lg::rand(rng, expanded(w, 10'000).shape());
      const auto f = [&](const Tensor& a) {
        return lg::fuse([](auto y, auto c) { return lg::exp(y * c); })
            .sum(expanded(a, 10'000), weights);
      };
      BOOST_CHECK_LT(peak_bytes_of([&] { lg::grad(f)(w); }), 10'000);
    }
  }
}

BOOST_AUTO_TEST_CASE(bad_views_are_named) {
  const Tensor x = lg::zeros({2, 3});
  CHECK_THROWS(ShapeError, "expand: only axes of size 1 can grow, got shape [2, 3] for [4, 3]",
               lg::expand(x, {4, 3}));
  CHECK_THROWS(ShapeError, "reshape: the element count must not change", lg::reshape(x, {4, -1}));
  CHECK_THROWS(ShapeError, "reshape: a size of -1 must be the only one", lg::reshape(x, {-1, -1}));
  CHECK_THROWS(ShapeError, "transpose: the axis must be in [-2, 1], got 2", lg::transpose(x, 0, 2));
  CHECK_THROWS(ShapeError, "slice: the step must not be 0", lg::slice(x, 0, 0, 1, 0));
  CHECK_THROWS(ShapeError, "index -3 is out of range for axis 0 of size 2", x[-3]);
  CHECK_THROWS(ShapeError, "a tensor of rank 0 has no axes", x[0][0][0]);
}

BOOST_AUTO_TEST_SUITE_END()
