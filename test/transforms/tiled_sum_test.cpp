#include <atomic>
#include <numeric>
#include <thread>

#include "random_program.hpp"
#include "support.hpp"
#include "transforms/loops/tile_sizer.hpp"

namespace {

using lg::detail::TileBytes;

Tensor row_terms(const Tensor& rows, const Tensor& w) {
  return lg::sum(lg::square(lg::tanh(lg::matmul(rows, w))) * lg::sum(rows, 1, {.keepdim = true}));
}

Tensor tiled_terms(const Tensor& x, const Tensor& w) { return lg::tiled_sum(row_terms, x, w); }

// The rows of each call that a gradient makes.
std::vector<std::int64_t> tiles_of(const Tensor& x, const Tensor& w) {
  std::vector<std::int64_t> sizes;
  const auto noting = [&](const Tensor& rows, const Tensor& v) {
    sizes.push_back(rows.size(0));
    return row_terms(rows, v);
  };
  lg::grad([&](const Tensor& v) { return lg::tiled_sum(noting, x, v); })(w);
  return sizes;
}

struct Observations {
  Tensor inputs, labels, weights;
  LEANGRAD_FIELDS(inputs, labels, weights);
};

struct Classifier {
  Tensor w, b;
  double temperature = 2;
  LEANGRAD_FIELDS(w, b);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_tiled_sum, Fixture)

BOOST_AUTO_TEST_CASE(values_by_hand) {
  const TileBytes tiny(200);
  const auto terms = [](const Tensor& rows, const Tensor& w) { return lg::sum(rows * w * w); };
  const auto f = [&](const Tensor& x, const Tensor& w) { return lg::tiled_sum(terms, x, w); };
  for (const int n : {0, 1, 2, 3, 37}) {
    const auto [value, grads] = lg::value_and_grad(f)(lg::arange(n), lg::scalar(3.0));
    CHECK_VALUES(value, {4.5 * n * (n - 1)});
    CHECK_VALUES(grads[0], std::vector<double>(n, 9));
    CHECK_VALUES(grads[1], {3.0 * n * (n - 1)});
  }
  const Tensor count =
      lg::tiled_sum([](const Tensor& rows) { return lg::sum(rows > 9); }, lg::arange(50));
  BOOST_CHECK(count.dtype() == lg::i64);
  CHECK_VALUES(count, {40});
}

BOOST_AUTO_TEST_CASE(it_has_every_derivative_and_saves_only_gradients) {
  const TileBytes tiny(300);
  const Tensor x = lg::randn(rng, {7, 2});
  const Tensor w = lg::randn(rng, {2, 2});
  LEANGRAD_CHECK_RULE(tiled_terms, x, w, RuleOptions{.max_saved_bytes = 8 * 18, .frees = {0, 1}});
  LEANGRAD_CHECK_RULE(tiled_terms, lg::slice(x, 0, 0, 3), w, RuleOptions{.order = 3});
}

BOOST_AUTO_TEST_CASE(random_programs_agree_with_the_whole_sum) {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    const Tensors w = random_arguments(seed);
    const lg::DType dtype = seed % 3 == 0 ? lg::f32 : lg::f64;
    const Tensor x = lg::randn(rng, 1 + seed * 7 % 41, {.dtype = dtype});
    const auto terms = [seed](const Tensor& rows, const Tensors& shared) {
      return lg::sum(
          lg::sin(lg::unsqueeze(rows, 1) * lg::reshape(random_program(seed, shared), -1)));
    };
    const auto sum = [&](bool is_tiled) {
      return [&, is_tiled](const Tensors& all) {
        const Tensors shared(all.begin() + 1, all.end());
        return lg::square(is_tiled ? lg::tiled_sum(terms, all[0], shared) : terms(all[0], shared));
      };
    };
    Tensors all = {x};
    all.insert(all.end(), w.begin(), w.end());
    const TileBytes tiny(100 + 200 * seed);
    const auto together = [&](bool is_tiled) {
      return Tensors{sum(is_tiled)(all), in_one_vector(lg::grad(sum(is_tiled))(all)),
                     in_one_vector(lg::hvp(sum(is_tiled), all, all))};
    };
    const Tensors found = together(true);
    const Tensors expected = together(false);
    BOOST_TEST_CONTEXT("seed " << seed) {
      for (std::size_t i = 0; i < found.size(); ++i)
        CHECK_AGREES(found[i], expected[i], dtype == lg::f32 ? 1e-5 : 1e-10);
    }
  }
}

BOOST_AUTO_TEST_CASE(it_takes_trees_and_numbers) {
  const TileBytes tiny(900);
  const Observations data{
      lg::randn(rng, {23, 3}), lg::floor(4 * lg::rand(rng, {23, 1})).to(lg::i64), {}};
  const Classifier net{lg::randn(rng, {3, 4}), lg::randn(rng, 4)};
  const auto terms = [](const Observations& rows, const Classifier& c, double scale, int power) {
    const Tensor logits = (lg::matmul(rows.inputs, c.w) + c.b) / c.temperature;
    return scale * lg::sum(lg::pow(lg::gather(lg::log_softmax(logits, 1), 1, rows.labels), power));
  };
  const Classifier found =
      lg::grad([&](const Classifier& c) { return lg::tiled_sum(terms, data, c, 0.5, 2); })(net);
  const Classifier expected =
      lg::grad([&](const Classifier& c) { return terms(data, c, 0.5, 2); })(net);
  CHECK_AGREES(found.w, expected.w);
  CHECK_AGREES(found.b, expected.b);

  const auto products = [](const Tensors& rows, const Tensor& by) {
    return lg::sum(rows[0] * rows[1]) * by;
  };
  CHECK_VALUES(lg::tiled_sum(products, {lg::arange(100), lg::ones(100)}, 2.0), {9900});
}

BOOST_AUTO_TEST_CASE(one_tensor_may_be_both_cut_and_shared) {
  const TileBytes tiny(500);
  const auto pairs = [](const Tensor& rows, const Tensor& all) {
    return lg::sum(lg::exp(-lg::square(lg::unsqueeze(rows, 1) - 2 * all)));
  };
  const Tensor x = lg::randn(rng, 11);
  CHECK_AGREES(lg::hessian([&](const Tensor& y) { return lg::tiled_sum(pairs, y, y); })(x),
               lg::hessian([&](const Tensor& y) { return pairs(y, y); })(x));
}

BOOST_AUTO_TEST_CASE(it_works_inside_every_transform) {
  const TileBytes tiny(600);
  const Tensor x = lg::randn(rng, {13, 3});
  const Tensor w = lg::randn(rng, {3, 2});
  const Tensor xs = lg::randn(rng, {4, 13, 3});
  const Tensor ws = lg::randn(rng, {4, 3, 2});
  const auto results = [&](Tensor (*sum)(const Tensor&, const Tensor&)) {
    const auto f = [&](const Tensor& v) { return sum(x, v); };
    const auto of_rows = [&](const Tensor& rows) { return sum(rows, w); };
    const auto [value, pullback] = lg::vjp(sum, x, w);
    const auto step = [&](const Tensor& v, std::int64_t /*i*/) { return v - 0.1 * lg::grad(f)(v); };
    const auto mapped = [&](const Tensor& v) {
      return lg::sum(lg::square(lg::vmap(sum, {.in_axes = {0, std::nullopt}})(xs, v)));
    };
    return Tensors{pullback(2.0)[0],
                   pullback(-3.0)[0],
                   pullback(0.5)[1],
                   lg::jvp(f, w, ws[0]).tangent,
                   lg::hvp(of_rows, x, xs[0]),
                   lg::hessian(f)(w),
                   lg::jacobian([&](const Tensor& v) { return f(v) * xs[0]; })(w),
                   lg::vmap(f)(ws),
                   lg::vmap(lg::grad(sum))(xs, ws),
                   lg::vmap(lg::grad(f))(ws),
                   lg::grad(mapped)(w),
                   lg::hvp(mapped, w, ws[0]),
                   lg::hvp(lg::checkpoint(f), w, ws[0]),
                   lg::grad([&](const Tensor& v) { return lg::sum(lg::scan(step, v, 3, {})); })(w),
                   lg::compile(lg::grad(sum))(x, w),
                   lg::grad(lg::compile(f))(w)};
  };
  const Tensors found = results(tiled_terms);
  const Tensors expected = results(row_terms);
  for (std::size_t i = 0; i < found.size(); ++i) {
    BOOST_TEST_CONTEXT("result " << i) CHECK_AGREES(found[i], expected[i], 1e-10);
  }
}

BOOST_AUTO_TEST_CASE(every_transform_works_inside_it) {
  const TileBytes tiny(2000);
  const Tensor x = lg::randn(rng, {9, 3});
  const Tensor w = lg::randn(rng, {3, 2});
  const auto one_row = [](const Tensor& row, const Tensor& v) {
    return row_terms(lg::unsqueeze(row, 0), v);
  };
  const auto step = [](const Tensor& h, std::int64_t /*i*/, const Tensor& v) {
    return lg::tanh(lg::matmul(lg::matmul(h, v), lg::transpose(v)));
  };
  using In = const Tensor&;
  const std::vector<std::function<Tensor(In, In)>> all_terms = {
      tiled_terms,
      lg::checkpoint(row_terms),
      lg::compile(row_terms),
      [&](In rows, In v) { return lg::sum(lg::square(lg::grad(row_terms)(rows, v))); },
      [&](In rows, In v) {
        return lg::sum(lg::vmap(one_row, {.in_axes = {0, std::nullopt}})(rows, v));
      },
      [&](In rows, In v) { return lg::sum(lg::scan(step, rows, 3, {}, v)); },
  };
  for (const auto& terms : all_terms) {
    const auto tiled = [&](In v) { return lg::tiled_sum(terms, x, v); };
    const auto whole = [&](In v) { return terms(x, v); };
    CHECK_AGREES(lg::grad(tiled)(w), lg::grad(whole)(w), 1e-10);
    CHECK_AGREES(lg::hvp(tiled, w, w), lg::hvp(whole, w, w), 1e-10);
  }
}

BOOST_AUTO_TEST_CASE(compile_sees_all_the_rows_at_once) {
  const TileBytes tiny(100);
  std::vector<std::int64_t> sizes;
  const auto noting = [&](const Tensor& rows) {
    sizes.push_back(rows.size(0));
    return lg::sum(lg::exp(rows));
  };
  const auto f = [&](const Tensor& x) { return lg::tiled_sum(noting, x); };
  CHECK_VALUES(lg::compile(f)(lg::zeros(50)), {50});
  CHECK_VALUES(lg::compile(lg::vmap(f))(lg::zeros({2, 40})), {40, 40});
  BOOST_CHECK(sizes == (std::vector<std::int64_t>{50, 40}));
}

BOOST_AUTO_TEST_CASE(a_zero_cotangent_contributes_zero) {
  const auto poles = [](const Tensor& rows, const Tensor& w) {
    return lg::sum(lg::sqrt(rows * w));
  };
  const Tensor x = lg::tensor({0.0, 4.0, 0.0});
  const auto [value, pullback] =
      lg::vjp([&](const Tensor& y, const Tensor& w) { return lg::tiled_sum(poles, y, w); }, x, 1.0);
  CHECK_VALUES(pullback(1.0)[0], {inf, 0.25, inf});
  CHECK_VALUES(pullback(0.0)[0], {0, 0, 0});
  CHECK_VALUES(pullback(0.0)[1], {0});
  const auto rectified = [](const Tensor& y) {
    return lg::tiled_sum([](const Tensor& rows) { return lg::sum(lg::relu(rows)); }, y);
  };
  CHECK_VALUES(lg::vjp(rectified, x - 1).pullback(inf)[0], {0, inf, 0});
}

BOOST_AUTO_TEST_CASE(long_sums_of_singles_keep_their_digits, CPU_ONLY) {
  const TileBytes small(256);
  const Tensor x = lg::full(40'000, 0.1, {.dtype = lg::f32});
  const auto terms = [](const Tensor& rows, const Tensor& w) { return lg::sum(rows * w); };
  const auto [value, grads] = lg::value_and_grad([&](const Tensor& w) {
    return lg::tiled_sum(terms, x, w);
  })(lg::scalar(1.0, {.dtype = lg::f32}));
  BOOST_CHECK(value.dtype() == lg::f32 && grads[0].dtype() == lg::f32);
  CHECK_VALUES(value, {4000.0000596046448}, 2e-7);
  CHECK_VALUES(grads[0], {4000.0000596046448}, 2e-7);
}

BOOST_AUTO_TEST_CASE(its_memory_does_not_grow_with_the_rows, CPU_ONLY) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor w = lg::randn(rng, {4, 16}, {.dtype = dtype});
    for (const std::int64_t n : {10'007, 100'070}) {
      const Tensor x = lg::randn(rng, {n, 4}, {.dtype = dtype});
      const auto f = [&](const Tensor& v) { return tiled_terms(x, v); };
      const auto halved = [](const Tensor& y, const Tensor& v) { return tiled_terms(y, v) / 2; };
      const auto expanded = [&](const Tensor& y) { return tiled_terms(lg::expand(y, {n, 4}), w); };
      BOOST_CHECK_LE(peak_bytes_of([&] { f(w); }), 1'000'000);
      BOOST_CHECK_LE(peak_bytes_of([&] { lg::grad(f)(w); }), 1'000'000);
      BOOST_CHECK_LE(peak_bytes_of([&] { lg::jvp(f, w, w); }), 1'000'000);
      BOOST_CHECK_LE(peak_bytes_of([&] { lg::grad(expanded)(x[0]); }), 1'000'000);
      BOOST_CHECK_LE(peak_bytes_of([&] { lg::value_and_grad(halved)(x, w); }),
                     1'000'000 + x.logical_bytes());
      BOOST_CHECK_EQUAL(lg::vjp(f, w).pullback.memory().saved_bytes, w.logical_bytes());
    }
  }
}

BOOST_AUTO_TEST_CASE(large_gradients_get_large_tiles, CPU_ONLY) {
  const TileBytes small(10'000);
  const Tensor w = lg::randn(rng, {100, 100}) / 10;
  const Tensor x = lg::randn(rng, {1000, 100});
  BOOST_CHECK_LE(tiles_of(x, w).size(), 25);
  BOOST_CHECK_LE(
      peak_bytes_of([&] { lg::grad([&](const Tensor& v) { return tiled_terms(x, v); })(w); }),
      6 * w.logical_bytes());
}

BOOST_AUTO_TEST_CASE(a_gpu_gets_larger_tiles) {
  const std::vector<std::int64_t> sizes = tiles_of(lg::ones({5000, 4}), lg::ones({4, 64}));
  BOOST_CHECK_EQUAL(std::reduce(sizes.begin(), sizes.end()), 5000);
  BOOST_CHECK_EQUAL(std::ranges::max(sizes) > 4000, is_run_on_gpu());
}

BOOST_AUTO_TEST_CASE(nothing_else_changes_the_tiles, CPU_ONLY) {
  const Tensor x = lg::randn(rng, {20'000, 3});
  const Tensor w = lg::randn(rng, {3, 20});
  const std::vector<std::int64_t> expected = tiles_of(x, w);
  BOOST_CHECK_GT(expected.size(), 5);
  const int before = lg::get_num_threads();
  std::atomic<bool> is_done = false;
  std::thread other([&] {
    while (!is_done) lg::exp(lg::zeros(100'000));
  });
  for (const int threads : {1, 3}) {
    lg::set_num_threads(threads);
    lg::release_cached_memory();
    BOOST_CHECK(tiles_of(x * threads, w) == expected);
  }
  is_done = true;
  other.join();
  lg::set_num_threads(before);
}

BOOST_AUTO_TEST_CASE(tracking_changes_no_draw) {
  const TileBytes tiny(1000);
  const auto noisy = [](const Tensor& rows, const Tensor& w, lg::Generator& generator) {
    return lg::sum(lg::sin(w * rows * lg::randn(generator, rows.shape())));
  };
  const Tensor x = lg::randn(rng, 60);
  const auto f = [&](const Tensor& rows, const Tensor& w) {
    lg::Generator generator(7);
    Tensor total = lg::tiled_sum(noisy, rows, w, generator);
    BOOST_REQUIRE_GT(generator.calls(), 2);
    return total;
  };
  const Tensor w = lg::scalar(0.4);
  const auto [value, grads] = lg::value_and_grad(f)(x, w);
  CHECK_AGREES(value, f(x, w));
  CHECK_AGREES(grads[1], (f(x, w + 1e-6) - f(x, w - 1e-6)) / 2e-6, 1e-7);

  const std::uint64_t calls = rng.calls();
  const auto failing = [](const Tensor& rows, lg::Generator& generator) {
    return dist::HalfNormal(1 + lg::rand(generator, rows.shape())).log_prob_sum(rows);
  };
  CHECK_THROWS(DomainError, "HalfNormal", lg::tiled_sum(failing, 50 - lg::arange(60), rng));
  BOOST_CHECK_EQUAL(rng.calls(), calls);
}

BOOST_AUTO_TEST_CASE(a_captured_tensor_never_loses_its_derivative) {
  const Tensor x = lg::arange(5);
  const auto f = [&](const Tensor& captured, const Tensor& given) {
    return lg::tiled_sum(
        [&](const Tensor& rows, const Tensor& w) { return lg::sum(rows * w * captured); }, x,
        given);
  };
  const auto text = "tiled_sum: the function must not capture a tracked tensor";
  const Tensor two = lg::scalar(2.0);
  CHECK_THROWS(TapeError, text, lg::value_and_grad(f)(two, two));
  CHECK_THROWS(TapeError, text, lg::grad(f)(two, two));
  CHECK_THROWS(TapeError, text,
               lg::grad([&](const Tensor& w) { return lg::grad(f)(two, w); })(two));
  // A tape outside those of the arguments sees all the work.
  const auto slope = [&](const Tensor& captured) {
    return lg::grad([&](const Tensor& w) { return f(captured, w); })(two);
  };
  CHECK_VALUES(lg::grad(slope)(two), {10});
}

BOOST_AUTO_TEST_CASE(misuse_is_named) {
  const auto total = [](const Tensor& rows) { return lg::sum(rows); };
  const auto first = [](const Tensors& rows) { return lg::sum(rows[0]); };
  const Tensor x = lg::ones(5);
  CHECK_THROWS(ShapeError, "tiled_sum: a tensor to cut into rows must have an axis, got rank 0",
               lg::tiled_sum(total, lg::scalar(1.0)));
  CHECK_THROWS(ShapeError,
               "tiled_sum: the tensors to cut must have one number of rows, got 5 and 4",
               lg::tiled_sum(first, {x, lg::ones(4)}));
  CHECK_THROWS(ShapeError, "tiled_sum: it needs a tensor", lg::tiled_sum(first, Tensors()));
  CHECK_THROWS(TypeError, "tiled_sum", lg::tiled_sum(total, Tensor()));
  CHECK_THROWS(TypeError, "tiled_sum", lg::tiled_sum([](const Tensor&) { return Tensor(); }, x));
  CHECK_THROWS(ShapeError, "must have rank 0, got shape [1]",
               lg::tiled_sum([](const Tensor& rows) { return rows; }, x));
  CHECK_THROWS(TypeError, "tiled_sum: the sum of the terms must be a number",
               lg::tiled_sum([](const Tensor& rows) { return lg::all(rows > 0); }, x));
  CHECK_THROWS(
      DomainError, "tiled_sum, in rows [1, 5): HalfNormal",
      lg::tiled_sum([](const Tensor& rows) { return dist::HalfNormal(1.0).log_prob_sum(rows); },
                    3 - lg::arange(5)));
}

BOOST_AUTO_TEST_SUITE_END()
