// What would end a kernel: copies into parts, gathers, scatters and products with a vector.
#include "replay_support.hpp"

namespace {

Tensor shifted_sum(const Tensor& u, std::int64_t reach) {
  const Tensor padded = lg::pad(u, {reach, reach, reach, reach});
  const auto at = [&](std::int64_t down, std::int64_t right) {
    const Tensor rows = lg::slice(padded, 0, reach + down, reach + down + u.size(0));
    return lg::slice(rows, 1, reach + right, reach + right + u.size(1));
  };
  return at(-reach, 0) + at(reach, 0) + 2 * at(0, -reach) + at(0, reach) - 4 * u;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_fusion, Fixture)

BOOST_AUTO_TEST_CASE(stencils_agree) {
  for (const auto& [rows, columns] : {std::pair(3, 4), {31, 33}, {20, 70}, {70, 129}}) {
    for (const std::int64_t reach : {1, 2}) {
      const Loss f = [=](const Tensors& a) {
        Tensor u = a[0];
        for (int step = 0; step < 3; ++step) u = u + 0.1 * a[1] * shifted_sum(u, reach);
        return lg::sum(u * u);
      };
      BOOST_TEST_CONTEXT(rows << " x " << columns << ", reach " << reach) {
        check_replay(f, {lg::randn(rng, {rows, columns}), lg::rand(rng, {rows, columns})});
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_stencil_in_a_sequence_agrees) {
  using Waves = std::pair<Tensor, Tensor>;
  const auto step = [](const Waves& last, const Tensor& push, const Tensor& speed) {
    return Waves(last.second,
                 2 * last.second - last.first + speed * shifted_sum(last.second, 1) + push);
  };
  for (const std::size_t budget : {std::size_t{500'000}, std::size_t{50'000'000}}) {
    const Loss f = [=](const Tensors& a) {
      const Waves end =
          lg::scan_over(step, Waves(a[0], a[0]), a[2], {.budget_bytes = budget}, a[1]);
      return lg::sum(lg::square(end.second));
    };
    check_replay(f, {lg::randn(rng, {24, 70}), lg::rand(rng, {24, 70}) / 10, lg::randn(rng, 40)});
  }
}

BOOST_AUTO_TEST_CASE(a_stencil_may_follow_a_sequence) {
  const Loss f = [](const Tensors& a) {
    const auto step = [](const Tensor& last, const Tensor& x) {
      return std::pair(lg::sin(last + x), last);
    };
    const Tensor padded = lg::pad(lg::scan_over(step, a[0][0], a[0]).second, {1, 1});
    const auto from = [&](std::int64_t first) { return lg::slice(padded, 1, first, first + 40); };
    return lg::sum(lg::square(from(0) + from(1) + from(2)));
  };
  check_replay(f, {lg::randn(rng, {20, 40})});
}

BOOST_AUTO_TEST_CASE(an_array_may_be_joined_sliced_and_used_again) {
  const std::vector<Loss> losses{
      [](const Tensors& a) {
        const Tensor y = lg::exp(a[0]);
        return lg::sum(lg::cumsum(lg::cat({a[1], y}), 0)) + lg::sum(y * lg::cos(y));
      },
      [](const Tensors& a) {
        const Tensor y = lg::square(a[0]), left = lg::cat({a[1], y}), right = lg::cat({y, a[1]});
        return lg::sum(left * right * lg::pad(y, {3, 0}));
      },
      [](const Tensors& a) {
        const Tensor y = lg::tanh(a[0]);
        return lg::sum(
            lg::square(lg::pad(y, {1, 2}) + lg::pad(y, {1, 2}, {.value = 5}) * lg::pad(y, {2, 1})));
      },
      [](const Tensors& a) {
        const auto part = [&](std::int64_t first) {
          return lg::slice(a[0], 0, first, first + 590);
        };
        return lg::sum(lg::square(part(10) - a[1][0] * part(9) - a[1][1] * part(0)));
      }};
  for (std::size_t i = 0; i < losses.size(); ++i) {
    BOOST_TEST_CONTEXT("loss " << i) {
      check_replay(losses[i], {lg::randn(rng, 600), lg::randn(rng, 3)});
    }
  }
}

BOOST_AUTO_TEST_CASE(work_on_a_small_table_is_done_before_the_gather, CPU_ONLY) {
  const Tensor groups = random_indices(rng, 5000, 7), y = lg::randn(rng, 5000);
  const Loss f = [&](const Tensors& a) {
    return lg::sum(lg::lgamma(lg::exp(lg::index_select(a[0], 0, groups))) * y);
  };
  const Tensors table{lg::randn(rng, 7)};
  check_replay(f, table);
  BOOST_CHECK_EQUAL(kernels_in(lg::compile(f).plan(table), "lgamma", 7), 1);
}

BOOST_AUTO_TEST_CASE(a_lookup_at_one_position_is_not_work_on_the_table) {
  const auto f = [](const Tensor& table, const Tensor& index, const Tensor& p, const Tensor& q) {
    const auto at = [&](const Tensor& where) {
      return lg::gather(table, 0, lg::expand(where, {200}));
    };
    return lg::exp(at(index) + at(p) * at(q));
  };
  const Tensor table = lg::randn(rng, 5), index = random_indices(rng, 200, 5);
  const Tensor one = lg::ones(1).to(lg::i64);
  CHECK_AGREES(lg::compile(f)(table, index, one, 3 * one), f(table, index, one, 3 * one), 0);
}

BOOST_AUTO_TEST_CASE(an_entry_that_is_never_gathered_has_no_effect) {
  const Tensor groups = random_indices(rng, 500, 2);
  const auto f = [&](const Tensor& table) {
    return lg::sum(lg::log(lg::index_select(table, 0, groups)));
  };
  const double ones = lg::sum(groups).item();
  const auto [value, slopes] =
      lg::compile(lg::value_and_grad(f))(lg::tensor({1.0, 2.0, 0.0, -1.0}));
  CHECK_VALUES(value, {ones * std::log(2.0)});
  CHECK_VALUES(slopes[0], {500 - ones, ones / 2, 0, 0});
}

BOOST_AUTO_TEST_CASE(scatters_agree_with_a_loop_over_the_elements) {
  for (const std::int64_t width : {1, 2, 5, 40}) {
    for (const std::int64_t size : {3, 300}) {
      const Tensor index = random_indices(rng, 700, size), terms = lg::randn(rng, {700, width});
      const std::vector<std::int64_t> rows = index.to_vector<std::int64_t>();
      const std::vector<double> values = terms.to_vector();
      std::vector<double> sums(size * width);
      for (std::int64_t i = 0; i < 700 * width; ++i)
        sums[rows[i / width] * width + i % width] += values[i];
      const Tensor expected = lg::tensor(sums, {size, width});
      for (const lg::DType dtype : {lg::f64, lg::f32}) {
        const auto by_rows = lg::grad([&](const Tensor& x) {
          return lg::sum(lg::index_select(x, 0, index) * terms.to(dtype));
        });
        const auto by_columns = lg::grad([&](const Tensor& x) {
          return lg::sum(lg::index_select(x, 1, index) * lg::transpose(terms).to(dtype));
        });
        const Tensor x = lg::zeros({size, width}).to(dtype);
        const double tolerance = dtype == lg::f64 ? 1e-13 : 1e-6;
        CHECK_AGREES(by_rows(x), expected, tolerance);
        CHECK_AGREES(lg::compile(by_rows)(x), expected, tolerance);
        CHECK_AGREES(lg::compile(by_columns)(lg::transpose(x)), lg::transpose(expected), tolerance);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_large_matrix_is_read_once_for_both_passes, CPU_ONLY) {
  const Tensor x = lg::randn(rng, {30'011, 40}), y = lg::randn(rng, 30'011);
  const Loss f = [&](const Tensors& a) {
    return lg::sum(lg::softplus(lg::matmul(x.to(a[0].dtype()), a[0]) * y.to(a[0].dtype())));
  };
  const Tensors w{lg::randn(rng, 40)};
  check_replay(f, w);
  for (const auto& kernel : lg::compile(with_gradients(f)).plan(w).kernels)
    BOOST_TEST((kernel.kind != "matmul" || kernel.depth == 1));
}

BOOST_AUTO_TEST_CASE(thin_products_agree_with_sums_of_products) {
  for (const std::int64_t rows : {1, 3, 8, 37, 130}) {
    for (const std::int64_t columns : {1, 2, 7, 16, 45}) {
      for (const lg::DType dtype : {lg::f64, lg::f32}) {
        const Tensor a = lg::randn(rng, {rows, columns}).to(dtype);
        const Tensor v = lg::randn(rng, columns).to(dtype), u = lg::randn(rng, rows).to(dtype);
        const double tolerance = dtype == lg::f64 ? 1e-12 : 1e-4;
        CHECK_AGREES(lg::matmul(a, v), lg::sum(a * v, 1), tolerance);
        CHECK_AGREES(lg::matmul(u, a), lg::sum(lg::transpose(a) * u, 1), tolerance);
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
