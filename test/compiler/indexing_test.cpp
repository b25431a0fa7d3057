// Kernels that gather and scatter by themselves. Loops over the elements check them, and the eager
// primitives.
#include "cpu/jit/executable.hpp"
#include "replay_support.hpp"

namespace {

// The sum over a graph's edges of the squared differences between the rows at their ends.
Tensor roughness(const Tensor& x, std::int64_t axis, const Tensor& from, const Tensor& to) {
  return lg::sum(lg::square(lg::index_select(x, axis, from) - lg::index_select(x, axis, to))) / 2;
}

Tensor roughness_gradient(const Tensor& x, const Tensor& from, const Tensor& to) {
  const std::vector<double> values = x.to_vector();
  const auto first = from.to_vector<std::int64_t>(), second = to.to_vector<std::int64_t>();
  const std::int64_t width = x.size(1);
  std::vector<double> sums(values.size());
  for (std::size_t edge = 0; edge < first.size(); ++edge) {
    for (std::int64_t k = 0; k < width; ++k) {
      const std::int64_t a = first[edge] * width + k, b = second[edge] * width + k;
      sums[a] += values[a] - values[b];
      sums[b] -= values[a] - values[b];
    }
  }
  return lg::tensor(sums, x.shape());
}

// Topics: the weights are gathered by rows, and the probabilities by columns.
Loss mixture_of_categoricals(const Tensor& documents, const Tensor& words) {
  return [=](const Tensors& a) {
    const Tensor weights = lg::log(lg::index_select(lg::softmax(a[0], 1), 0, documents));
    const Tensor logs = lg::transpose(lg::index_select(lg::log_softmax(a[1], 1), 1, words));
    return lg::sum(lg::logsumexp(weights + logs, 1));
  };
}

bool fuses_indexing() { return !is_run_on_gpu() && lg::detail::Executable::is_available(); }

template <class Call>
std::string message_of(const Call& call) try {
  call();
  return "no exception";
} catch (const lg::ShapeError& error) {
  return error.what();
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_indexing, Fixture)

// The widths straddle the vectors of either dtype, few nodes get copies of their table, and many
// get none.
BOOST_AUTO_TEST_CASE(sums_over_neighbours_agree_with_a_loop_over_the_edges) {
  for (const std::int64_t width : {1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 70}) {
    for (const std::int64_t nodes : {1, 5, 150, 400}) {
      const std::int64_t edges = 301 + width;
      const Tensor from = random_indices(rng, edges, nodes), to = random_indices(rng, edges, nodes);
      const auto by_rows = lg::grad([&](const Tensor& x) { return roughness(x, 0, from, to); });
      const auto by_columns = lg::grad([&](const Tensor& x) { return roughness(x, 1, from, to); });
      for (const lg::DType dtype : {lg::f64, lg::f32}) {
        const Tensor x =
            lg::floor(100 * lg::randn(rng, {nodes, width})).to(dtype);  // So sums are exact.
        const Tensor expected = roughness_gradient(x, from, to);
        BOOST_TEST_CONTEXT(dtype << ' ' << x.shape()) {
          CHECK_AGREES(lg::compile(by_rows)(x), expected, 0);
          for (const Tensor& columns : {lg::transpose(x), lg::transpose(x) + 0.0})
            CHECK_AGREES(lg::compile(by_columns)(columns), lg::transpose(expected), 0);
        }
      }
    }
  }
}

// A tile has fewer terms than there are places, so it adds them straight to the totals.
BOOST_AUTO_TEST_CASE(tiles_add_rows_to_a_large_target_in_their_order, CPU_ONLY) {
  const Tensor from = random_indices(rng, 20'001, 2000), to = random_indices(rng, 20'001, 2000);
  const auto gradient = lg::grad([&](const Tensor& x) { return roughness(x, 0, from, to); });
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor x = lg::randn(rng, {2000, 7}).to(dtype);
    const auto fast = lg::compile(gradient, {.tile_bytes = 12'000});
    BOOST_CHECK_GE(kernels_in(fast.plan(x), "loop"), 1);
    BOOST_CHECK_EQUAL(kernels_in(fast.plan(x), "scatter_add") == 0, fuses_indexing());
    const auto found_with = [&](int count) {
      const Threads threads(count);
      return fast(x);
    };
    CHECK_AGREES(found_with(1), roughness_gradient(x, from, to), dtype == lg::f64 ? 1e-13 : 1e-6);
    CHECK_AGREES(found_with(3), found_with(1), 0);
  }
}

BOOST_AUTO_TEST_CASE(a_mixture_of_categoricals_agrees_at_any_number_of_topics) {
  const Loss f = mixture_of_categoricals(random_indices(rng, 403, 6), random_indices(rng, 403, 50));
  for (const std::int64_t topics : {2, 3, 4, 5, 7, 8, 9, 16, 17}) {
    BOOST_TEST_CONTEXT(topics << " topics") {
      check_replay(f, {lg::randn(rng, {6, topics}), lg::randn(rng, {topics, 50})});
    }
  }
}

BOOST_AUTO_TEST_CASE(indices_may_have_any_axis_and_any_strides) {
  const Shape table{4, 6, 5};
  for (std::int64_t axis = 0; axis < 3; ++axis) {
    Shape shape{3, 6, 5}, lone{1, 1, 1};
    shape[axis] = lone[axis] = 37;
    Shape repeated = shape;
    repeated[axis] = 1;
    const Tensor each = random_indices(rng, shape, table[axis]);
    for (const Tensor& index :
         {each, lg::flip(each, axis), lg::expand(random_indices(rng, lone, table[axis]), shape),
          lg::expand(random_indices(rng, repeated, table[axis]), shape)}) {
      const Loss f = [&](const Tensors& a) {
        const Tensor terms = lg::tanh(lg::gather(a[0], axis, index) * a[1]);
        return lg::sum(lg::square(lg::scatter_add(a[0], axis, index, terms)));
      };
      BOOST_TEST_CONTEXT("axis " << axis << ", strides " << index.strides()) {
        check_replay(f, {lg::randn(rng, table), lg::randn(rng, shape)});
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(no_term_is_stored, CPU_ONLY) {
  const Tensor from = random_indices(rng, 6000, 500), to = random_indices(rng, 6000, 500);
  const auto fast =
      lg::compile(lg::grad([&](const Tensor& x) { return roughness(x, 0, from, to); }));
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor x = lg::randn(rng, {500, 2}).to(dtype);
    const lg::PlanReport plan = fast.plan(x);
    BOOST_CHECK_EQUAL(kernels_in(plan, "scatter_add"), fuses_indexing() ? 0 : 2);
    if (!fuses_indexing()) continue;
    // The gradient, and one table of sums for both ends.
    const std::size_t bytes = x.logical_bytes() + 1000 * sizeof(double);
    BOOST_CHECK_LE(plan.peak_bytes, bytes + 64);
    BOOST_CHECK_LE(peak_bytes_of([&] { fast(x); }), bytes + 64);
  }
}

BOOST_AUTO_TEST_CASE(terms_and_partial_sums_may_have_other_uses) {
  const Tensor index = random_indices(rng, 200, 20), other = random_indices(rng, 200, 20);
  const auto f = [&](const Tensor& x, const Tensor& start) {
    const Tensor terms = lg::exp(x);
    Tensor sums = lg::index_add(start, 0, index, terms);
    const Tensor between = lg::cumsum(sums, 0);
    sums = lg::index_add(std::move(sums), 0, other, terms);
    const Tensor chosen = lg::argmax(lg::unsqueeze(terms, 1) * start, 1);  // After the terms.
    return Tensors{terms, between, lg::index_add(std::move(sums), 0, chosen, terms)};
  };
  const Tensor x = lg::randn(rng, 200), start = lg::randn(rng, 20);
  CHECK_AGREES(in_one_vector(lg::compile(f)(x, start)), in_one_vector(f(x, start)));
}

BOOST_AUTO_TEST_CASE(a_special_value_reaches_only_its_own_place) {
  const Tensor index = lg::floor(lg::arange(90) / 30).to(lg::i64);
  const auto fast = lg::compile([&](const Tensor& start, const Tensor& x) {
    return 1 / lg::index_add(start, 0, index, 2 * x);
  });
  const Tensor x = lg::where(lg::arange(90) == 7, not_a_number,
                             lg::where(lg::arange(90) == 40, inf, lg::ones(90)));
  CHECK_VALUES(fast(lg::tensor({0.0, 0.0, 4.0, -0.0}), x), {not_a_number, 0, 1.0 / 64, -inf});
}

// In f32, 2^24 + 1 is 2^24.
BOOST_AUTO_TEST_CASE(many_f32_terms_for_one_place_keep_their_digits) {
  for (const std::int64_t size : {2, 3000}) {
    const Tensor index = lg::zeros(4001).to(lg::i64);
    const auto fast = lg::compile([&](const Tensor& x) {
      return lg::index_add(lg::zeros(size).to(lg::f32), 0, index, x * x)[0];
    });
    CHECK_VALUES(fast(lg::where(lg::arange(4001) == 0, 4096, 1.0).to(lg::f32)), {0x1p24 + 4000}, 0);
  }
}

BOOST_AUTO_TEST_CASE(a_scatter_that_leads_to_a_comparison_keeps_its_bits) {
  for (const std::int64_t terms : {48, 1000}) {
    const Tensor index = random_indices(rng, {terms}, 5), x = lg::randn(rng, {terms});
    const Tensor start = lg::randn(rng, 5);
    const auto sums = [&](const Tensor& a) { return lg::index_add(start, 0, index, a * 0.1); };
    const auto same = lg::compile([&](const Tensor& a, const Tensor& b) { return sums(a) == b; });
    CHECK_VALUES(lg::sum(same(x, sums(x))), {5});
  }
}

BOOST_AUTO_TEST_CASE(a_bad_index_throws_what_it_would_uncompiled) {
  const auto gradient = lg::grad(
      [](const Tensor& x, const Tensor& a, const Tensor& b) { return roughness(x, 0, a, b); });
  const auto added = [](const Tensor& x, const Tensor& a, const Tensor& b) {
    return lg::index_add(x, 0, b, lg::exp(lg::index_select(x, 0, a)));
  };
  const Tensor x = lg::randn(rng, {30, 3}), good = random_indices(rng, 900, 30);
  const auto check = [&](const auto& f) {
    for (const std::size_t tile_bytes : {0, 2048}) {
      const auto fast = lg::compile(f, {.tile_bytes = tile_bytes});
      for (const std::int64_t wrong :
           {std::int64_t{30}, std::int64_t{-1}, INT64_MAX, INT64_MIN, std::int64_t{1} << 32}) {
        const Tensor bad = lg::where(lg::arange(900) == 777, wrong, good);
        const std::string expected = message_of([&] { f(x, good, bad); });
        BOOST_CHECK_NE(expected.find("is out of range"), std::string::npos);
        BOOST_CHECK_EQUAL(message_of([&] { fast(x, good, bad); }), expected);
      }
      CHECK_AGREES(fast(x, good, lg::flip(good, 0) + 0), f(x, good, lg::flip(good, 0)));
    }
  };
  check(gradient);
  check(added);
}

BOOST_AUTO_TEST_CASE(tiles_and_budgets_agree_and_threads_change_no_bit, CPU_ONLY) {
  const Loss f =
      mixture_of_categoricals(random_indices(rng, 30'011, 9), random_indices(rng, 30'011, 40));
  const Tensors a{lg::randn(rng, {9, 6}), lg::randn(rng, {6, 40})};
  for (const lg::CompileOptions& options :
       {lg::CompileOptions{}, {.tile_bytes = 60'000}, {.budget_bytes = 900'000}}) {
    check_replay(f, a, options);
    for (const lg::DType dtype : {lg::f64, lg::f32}) {
      const auto found_with = [&](int count) {
        const Threads threads(count);
        return in_one_vector(
            lg::compile(with_gradients(f), options)(Tensors{a[0].to(dtype), a[1].to(dtype)}));
      };
      CHECK_AGREES(found_with(3), found_with(1), 0);
    }
  }
}

// Its tiles cut the axis that a lookup counts along.
BOOST_AUTO_TEST_CASE(each_row_may_gather_from_its_own_table_in_tiles) {
  const Tensor index = random_indices(rng, {90, 70}, 11);
  const Loss f = [&](const Tensors& a) { return lg::sum(lg::exp(lg::gather(a[0], 1, index))); };
  check_replay(f, {lg::randn(rng, {90, 11})}, {.tile_bytes = 8192});
}

BOOST_AUTO_TEST_CASE(it_nests_in_sequences_batches_and_second_derivatives) {
  const Tensor from = random_indices(rng, 120, 10), to = random_indices(rng, 120, 10);
  const auto diffuse = [&](const Tensor& state, const Tensor& rate) {
    return lg::index_add(state, 0, to, rate * lg::tanh(lg::index_select(state, 0, from)) / 20);
  };
  const Loss in_sequence = [&](const Tensors& a) {
    return lg::sum(lg::square(lg::scan_over(diffuse, a[0], a[1])));
  };
  const Loss in_batch = [&](const Tensors& a) {
    return lg::sum(lg::square(lg::vmap([&](const Tensor& x) { return diffuse(a[0], x); })(a[1])));
  };
  for (const Loss& f : {in_sequence, in_batch}) {
    const Tensors a{lg::randn(rng, {10, 3}), lg::rand(rng, 7)};
    check_replay(f, a);
    check_replay([&](const Tensors& b) { return lg::sum(lg::square(lg::grad(f)(b)[0])); }, a);
  }
}

BOOST_AUTO_TEST_SUITE_END()
