#include <optional>
#include <stdexcept>

#include "random_program.hpp"

namespace {

constexpr auto shared = std::nullopt;

// What vmap must give: `f` on each row of `xs`, stacked.
Tensor looped(const std::function<Tensor(const Tensor&)>& f, const Tensor& xs) {
  Tensors results;
  for (std::int64_t i = 0; i < xs.size(0); ++i) results.push_back(f(xs[i]));
  return lg::stack(results);
}

Tensor mapped(const std::function<Tensor(const Tensor&)>& f, const Tensor& xs) {
  int calls = 0;
  Tensor result = lg::vmap([&](const Tensor& x) {
    ++calls;
    return f(x);
  })(xs);
  BOOST_TEST(calls == 1);
  return result;
}

using Mapper = decltype(&looped);

// A random program's arguments, of which a random subset has members along its first axis.
struct RandomBatch {
  explicit RandomBatch(std::uint64_t number) : seed(number), arguments(random_arguments(seed)) {
    lg::Generator generator(seed);
    const auto members = static_cast<std::int64_t>(1 + seed % 4);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!is_mapped(i)) continue;
      Shape shape = arguments[i].shape();
      shape.insert(0, members);
      arguments[i] = lg::randn(generator, shape);
    }
  }

  bool is_mapped(std::size_t i) const { return i == seed % 2 || (seed / 4 >> i) % 2 == 0; }

  /// The shared arguments are captured.
  Tensor run(const Tensors& given, bool in_a_loop) const {
    Tensors stacked;
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (is_mapped(i)) stacked.push_back(given[i]);
    }
    const auto member = [&](const Tensors& own) {
      Tensors all = given;
      for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
        if (is_mapped(i)) all[i] = own[next++];
      }
      return random_program(seed, all);
    };
    if (!in_a_loop) return lg::vmap(member)(stacked);
    Tensors results;
    for (std::int64_t m = 0; m < stacked[0].size(0); ++m)
      results.push_back(member(lg::tree_map([&](const Tensor& x) { return x[m]; }, stacked)));
    return lg::stack(results);
  }

  auto loss(bool in_a_loop) const {
    return
        [this, in_a_loop](const Tensors& given) { return lg::sum(lg::sin(run(given, in_a_loop))); };
  }

  std::uint64_t seed;
  Tensors arguments;
};

Tensor flat(const Tensors& tensors) {
  Tensors parts = {lg::ones({1})};  // So that rounding is not compared with an exact zero.
  for (const Tensor& x : tensors) parts.push_back(lg::reshape(x, -1));
  return lg::cat(parts);
}

// Its pullback reads numbers, as that of a foreign library would.
struct ForeignCube {
  static constexpr auto name = "foreign_cube";
  static Tensor forward(const Tensor& x) {
    std::vector<double> values = x.to_vector();
    for (double& value : values) value = value * value * value;
    return lg::tensor(values, x.shape());
  }
  static auto pullback(lg::Capture& capture, const Tensor& x, const Tensor& /*y*/) {
    return [x = capture.save(x)](const Tensor& dy) {
      return lg::tensor(dy.to_vector(), dy.shape()) * 3 * *x * *x;
    };
  }
};

struct DenseLayer {
  Tensor w, b;
  LEANGRAD_FIELDS(w, b);
};

struct Perceptron {
  std::vector<DenseLayer> layers;
  LEANGRAD_FIELDS(layers);
};

Tensor perceptron_loss(const Perceptron& net, const Tensor& example) {
  Tensor x = example;
  for (const auto& [w, b] : net.layers) x = lg::tanh(lg::matmul(w, x) + b);
  return lg::sum(x * x);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_vmap, Fixture)

BOOST_AUTO_TEST_CASE(random_programs_and_their_derivatives_equal_a_loop, LARGE) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const RandomBatch batch(seed);
      const Tensors& x = batch.arguments;
      CHECK_AGREES(batch.run(x, false), batch.run(x, true));
      const Tensor slope = flat(lg::grad(batch.loss(true))(x));
      CHECK_AGREES(flat(lg::grad(batch.loss(false))(x)), slope, 1e-10);
      if (seed % 3 == 0)
        CHECK_AGREES(flat(lg::hvp(batch.loss(false), x, x)), flat(lg::hvp(batch.loss(true), x, x)),
                     1e-9);
      if (seed % 3 == 1)
        CHECK_AGREES(flat({lg::jvp(batch.loss(false), x, x).tangent}),
                     flat({lg::jvp(batch.loss(true), x, x).tangent}), 1e-9);
      if (seed % 3 == 2)
        CHECK_AGREES(flat(lg::compile(lg::grad(batch.loss(false)))(x)), slope, 1e-9);
    }
  }
}

BOOST_AUTO_TEST_CASE(random_programs_nest_with_grad_and_with_vmap, LARGE) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const Tensors arguments = random_arguments(seed);
      const auto members_of = [&](const Tensor& x, std::int64_t count) {
        Shape shape = x.shape();
        shape.insert(0, count);
        return lg::randn(rng, shape);
      };
      const Tensors point = {members_of(arguments[0], 2), members_of(arguments[1], 3),
                             arguments.back()};
      // Each pair of members gives a gradient, which is then differentiated from outside.
      const auto pairs = [&](Mapper map) {
        return [&, map](const Tensors& x) {
          const auto row = [&](const Tensor& a) {
            const auto total = [&](const Tensor& c) {
              return lg::sum(map(
                  [&](const Tensor& b) {
                    return lg::sin(random_program(seed, {a, b, c}));
                  },
                  x[1]));
            };
            return seed % 2 == 0 ? lg::grad(total)(x[2]) : total(x[2]);
          };
          return lg::sum(lg::sin(map(row, x[0])));
        };
      };
      CHECK_AGREES(flat(lg::grad(pairs(mapped))(point)), flat(lg::grad(pairs(looped))(point)),
                   1e-9);
    }
  }
}

BOOST_AUTO_TEST_CASE(every_primitive_has_a_batch) {
  const Tensor m = lg::randn(rng, {3, 3});
  const Tensor v = lg::randn(rng, {3});
  const auto positive = [](const Tensor& a) {
    return lg::matmul(a, lg::transpose(a)) + lg::eye(3);
  };
  const auto order = [](const Tensor& a) { return lg::sort(a[0]).indices; };
  using Function = std::function<Tensor(const Tensor&, const Tensor&)>;
  const std::vector<Function> functions = {
      [&](const Tensor& a, const Tensor& b) { return lg::matmul(a, b); },
      [&](const Tensor& a, const Tensor& b) { return lg::matmul(a, b[1]); },
      [&](const Tensor& a, const Tensor& b) { return lg::matmul(a[2], b[1]); },
      [&](const Tensor& a, const Tensor& b) {
        return lg::solve(positive(a), lg::stack({b, a * b}));
      },
      [&](const Tensor& a, const Tensor& b) {
        return lg::cholesky_solve(lg::cholesky(positive(a)), b[0]);
      },
      [&](const Tensor& a, const Tensor& b) {
        return lg::solve_triangular(positive(a), b, {.upper = true});
      },
      [&](const Tensor& a, const Tensor& b) { return lg::slogdet(a).logabsdet * b; },
      [&](const Tensor& a, const Tensor& b) { return lg::eigh(positive(a)).eigenvalues * b; },
      [&](const Tensor& a, const Tensor& b) { return lg::matmul(lg::qr(a).q, b); },
      [&](const Tensor& a, const Tensor& b) { return lg::sort(a, 0).values * lg::cumprod(b, 1); },
      [&](const Tensor& a, const Tensor& b) { return lg::index_select(a, 1, order(b)) * v; },
      [&](const Tensor& a, const Tensor& b) { return lg::index_add(a, 0, order(b), a * m); },
      [&](const Tensor& a, const Tensor& b) {
        return lg::cat({a, m, lg::relu(b)});
      },
      [&](const Tensor& a, const Tensor& b) { return lg::slice(a, 0, 0, 0) + b[0]; },
      [&](const Tensor& a, const Tensor& b) {
        return dist::MultivariateNormal(v, positive(a)).log_prob(b);
      },
  };
  const Tensors point = {lg::randn(rng, {4, 3, 3}), lg::randn(rng, {3, 3})};
  for (std::size_t i = 0; i < 2 * functions.size(); ++i) {
    BOOST_TEST_CONTEXT("function " << i / 2 << ", with argument " << i % 2 << " mapped") {
      const auto loss = [&](Mapper map) {
        return [&, map](const Tensors& x) {
          const auto member = [&](const Tensor& own) {
            return i % 2 == 0 ? functions[i / 2](own, x[1]) : functions[i / 2](x[1], own);
          };
          return lg::sum(lg::sin(map(member, x[0])));
        };
      };
      const auto [value, grads] = lg::value_and_grad(loss(mapped))(point);
      const auto expected = lg::value_and_grad(loss(looped))(point);
      CHECK_AGREES(value, expected.value, 1e-10);
      CHECK_AGREES(flat(grads), flat(expected.grads), 1e-9);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_rule_checker_passes_it) {
  const auto f = [](const Tensor& xs, const Tensor& w) {
    return lg::vmap([&](const Tensor& x) { return lg::sin(lg::matmul(w, x)); })(xs);
  };
  LEANGRAD_CHECK_RULE(f, lg::randn(rng, {4, 3}), lg::randn(rng, {2, 3}));
}

BOOST_AUTO_TEST_CASE(axes_may_lie_anywhere) {
  const Tensor a = lg::randn(rng, {2, 5});
  const Tensor b = lg::randn(rng, {5, 2});
  const auto product = [](const Tensor& x, const Tensor& y) { return x * y; };
  CHECK_AGREES(lg::vmap(product, {.in_axes = {1, 0}})(a, b), lg::transpose(a) * b);
  CHECK_AGREES(lg::vmap(product, {.in_axes = -1, .out_axes = -1})(a, lg::flip(a, 0)),
               a * lg::flip(a, 0));
  CHECK_AGREES(lg::vmap(product, {.in_axes = {0, shared}})(a, 2.0), 2 * a);
  CHECK_AGREES(lg::vmap(product)(a, 2.0), 2 * a);
  BOOST_TEST(lg::vmap(lg::grad([](const Tensor& x) { return lg::sum(lg::cumsum(x * x, 0)); }))(
                 lg::zeros({0, 3}))
                 .shape() == (Shape{0, 3}));

  const auto over_none = [](const Tensor& w) {
    return lg::sum(lg::vmap([&](const Tensor& x) { return lg::matmul(w, x); })(lg::zeros({0, 5})));
  };
  CHECK_AGREES(lg::grad(over_none)(a), lg::zeros({2, 5}));
}

BOOST_AUTO_TEST_CASE(per_example_gradients_of_a_struct) {
  const Perceptron net{{{lg::randn(rng, {4, 3}), lg::randn(rng, {4})},
                        {lg::randn(rng, {2, 4}), lg::randn(rng, {2})}}};
  const Tensor xs = lg::randn(rng, {5, 3});
  const auto per_example = lg::vmap(lg::grad(perceptron_loss), {.in_axes = {shared, 0}});
  for (const Perceptron& each : {per_example(net, xs), lg::compile(per_example)(net, xs)}) {
    for (std::int64_t i = 0; i < 5; ++i) {
      CHECK_AGREES(flat(lg::tree_leaves(lg::tree_map([&](const Tensor& x) { return x[i]; }, each))),
                   flat(lg::tree_leaves(lg::grad(perceptron_loss)(net, xs[i]))));
    }
  }
  const auto [value, grads] = lg::vmap(lg::value_and_grad(perceptron_loss, {.argnums = {1}}),
                                       {.in_axes = {shared, 0}})(net, xs);
  BOOST_TEST(!grads[0].defined());
  CHECK_AGREES(value[2], perceptron_loss(net, xs[2]));
}

BOOST_AUTO_TEST_CASE(what_is_shared_is_never_held_for_each_member, CPU_ONLY) {
  const Tensor a = lg::randn(rng, {100, 100}) + 30 * lg::eye(100);
  const Tensor xs = lg::randn(rng, {200, 100});
  const Tensor rows = lg::cast(lg::rand(rng, {200, 2}) * 100, lg::i64);
  using Function = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>;
  const std::vector<Function> functions = {
      [](const Tensor& w, const Tensor& x, const Tensor&) {
        return lg::matmul(w, lg::matmul(x, w));
      },
      [](const Tensor& w, const Tensor& x, const Tensor&) { return lg::solve(w, x); },
      [](const Tensor& w, const Tensor& x, const Tensor&) {
        return lg::solve_triangular(w, x, {.upper = false});
      },
      [](const Tensor& w, const Tensor& x, const Tensor&) {
        return lg::cholesky_solve(lg::cholesky(w + lg::transpose(w)), x);
      },
      [](const Tensor& w, const Tensor& x, const Tensor&) { return w[0] * x + w[7]; },
      [](const Tensor& w, const Tensor& x, const Tensor&) {
        return dist::Normal(w, 9.0).log_prob_sum(x);
      },
      [](const Tensor& w, const Tensor&, const Tensor& at) { return lg::index_select(w, 0, at); },
      lg::checkpoint([](const Tensor& w, const Tensor& x, const Tensor&) {
        return lg::cholesky_solve(lg::cholesky(lg::matmul(w, lg::transpose(w))), x);
      }),
  };
  for (const Function& f : functions) {
    const auto loss = [&](const Tensor& w) {
      return lg::sum(lg::sin(lg::vmap(f, {.in_axes = {shared, 0, 0}})(w, xs, rows)));
    };
    // A matrix for each member would take 16 MB.
    BOOST_TEST(peak_bytes_of([&] { lg::grad(loss)(a); }) < 1'500'000U);
    BOOST_TEST(peak_bytes_of([&] { lg::compile(lg::grad(loss))(a); }) < 1'500'000U);
    // An outer tape saves each member's cotangents within the last one's checkpoint.
    if (&f != &functions.back())
      BOOST_TEST(peak_bytes_of([&] { lg::hvp(loss, a, a); }) < 4'000'000U);
  }

  const lg::PlanReport plan =
      lg::compile(lg::vmap(functions[1], {.in_axes = {shared, 0, 0}})).plan(a, xs, rows);
  const auto factor = std::ranges::find(plan.kernels, "factor", &lg::PlanReport::Kernel::kind);
  BOOST_TEST(factor->shape == a.shape());
  BOOST_TEST(std::ranges::count(plan.kernels, "factor", &lg::PlanReport::Kernel::kind) == 1);
}

BOOST_AUTO_TEST_CASE(it_saves_what_batched_code_would) {
  const Tensor xs = lg::randn(rng, {100, 800});
  const auto saved_by = [&](const std::function<Tensor(const Tensor&)>& f) {
    const lg::MemoryReport report =
        lg::vjp([&](const Tensor& x) { return lg::sum(lg::vmap(f)(x)); }, xs).pullback.memory();
    BOOST_TEST(report.exclusive_bytes == report.saved_bytes);
    return report.saved_bytes;
  };
  BOOST_TEST(saved_by([](const Tensor& x) { return lg::exp(x); }) == xs.logical_bytes());
  BOOST_TEST(saved_by([](const Tensor& x) { return lg::relu(x); }) == xs.logical_bytes() / 64);
  BOOST_TEST(saved_by([](const Tensor& x) { return lg::cumsum(x, 0); }) == 0U);
}

BOOST_AUTO_TEST_CASE(members_draw_as_in_a_loop) {
  const auto noisy = [](const Tensor& x, lg::Generator& generator) {
    const Tensor noise = lg::randn(generator, x.shape());
    const Tensor choice = dist::Categorical::from_logits(x).sample(generator);
    return x * noise + choice + dist::Gamma(lg::exp(x), 1.0).rsample(generator);
  };
  const Tensor xs = lg::randn(rng, {2, 3, 4});
  const auto loss = [&](const Tensor& x, lg::Generator& generator) {
    return lg::sum(lg::sin(lg::vmap(lg::vmap(lg::checkpoint(noisy)))(x, generator)));
  };
  lg::Generator reference(7);
  const Tensor expected = lg::grad([&](const Tensor& x) {
    return lg::sum(lg::sin(
        looped([&](const Tensor& row) { return noisy(row, reference); }, lg::reshape(x, {6, 4}))));
  })(xs);
  lg::Generator eager(7);
  lg::Generator compiled(7);
  CHECK_AGREES(lg::grad(loss)(xs, eager), expected);
  CHECK_AGREES(lg::compile(lg::grad(loss))(xs, compiled), expected);
  BOOST_TEST(eager.calls() == reference.calls());
  BOOST_TEST(compiled.calls() == reference.calls());

  lg::Generator captured(7);
  CHECK_AGREES(lg::vmap([&](const Tensor& x) { return noisy(x, captured); })(xs[0])[0],
               noisy(xs[0][0], reference = lg::Generator(7)));
}

BOOST_AUTO_TEST_CASE(what_cannot_be_recorded_runs_in_a_loop) {
  const Tensor xs = lg::randn(rng, {3, 2});
  const auto cube = [](const Tensor& x) { return lg::apply(ForeignCube{}, 2 * x) + x; };
  const auto total = [&](const Tensor& x) { return lg::sum(cube(x)); };
  CHECK_AGREES(mapped(cube, xs), 8 * xs * xs * xs + xs);
  CHECK_AGREES(lg::compile(lg::vmap(lg::vmap(cube)))(xs), 8 * xs * xs * xs + xs);
  CHECK_AGREES(lg::vmap(lg::grad(total))(xs), 24 * xs * xs + 1);
  CHECK_AGREES(lg::grad([&](const Tensor& x) { return lg::sum(lg::vmap(total)(x)); })(xs),
               24 * xs * xs + 1);

  const auto branch = [](const Tensor& x) {
    try {
      return x[0].item() > 0 ? x : -x;
    } catch (const lg::Error&) {
      return 0 * x;
    }
  };
  CHECK_AGREES(lg::vmap(branch)(xs), looped(branch, xs));

  const auto rethrows = [](const Tensor& x) {
    try {
      return x * x[0].item();
    } catch (const lg::Error& error) {
      throw std::runtime_error(error.what());
    }
  };
  CHECK_AGREES(lg::vmap(rethrows)(xs), looped(rethrows, xs));

  const auto recovers = [](const Tensor& x) {
    try {
      return lg::cholesky(lg::reshape(x, {1, 1}));
    } catch (const lg::LinalgError&) {
      return lg::zeros({1, 1});
    }
  };
  CHECK_VALUES(lg::vmap(recovers)(lg::tensor({4.0, -1.0})), {2, 0});

  const auto root = [](const Tensor& theta) {
    return lg::custom_root([](const Tensor& x, const Tensor& t) { return lg::exp(x) - t; },
                           [](const Tensor& t) { return lg::log(t); }, theta);
  };
  CHECK_AGREES(lg::vmap(lg::vmap(lg::grad(root)))(lg::exp(xs)), lg::exp(-xs));
}

BOOST_AUTO_TEST_CASE(a_buffer_that_the_function_lends_may_change_after_its_use, CPU_ONLY) {
  std::vector<double> lent(2);
  const auto f = [&](const Tensor& x) {
    lent = {2, 3};
    Tensor y = x * lg::adopt(lent.data(), {2}, [](double* /*data*/) {});
    lent = {0, 0};
    return y;
  };
  CHECK_VALUES(mapped(f, lg::ones({2, 2})), {2, 3, 2, 3});
}

BOOST_AUTO_TEST_CASE(a_pass_that_runs_out_of_memory_can_be_resumed, CPU_ONLY) {
  const Tensor xs = lg::randn(rng, {50, 100});
  lg::Tape tape;
  const Tensor x = tape.watch(xs);
  const Tensor loss = lg::sum(lg::vmap([](const Tensor& row) { return lg::sin(row); })(x));
  {
    const Headroom little(10'000);
    BOOST_CHECK_THROW(tape.gradient(loss, {x}), lg::OutOfMemory);
  }
  CHECK_AGREES(tape.gradient(loss, {x})[0], lg::cos(xs));
}

BOOST_AUTO_TEST_CASE(mistakes_are_named) {
  const Tensor xs = lg::randn(rng, {3, 2});
  const auto add = [](const Tensor& a, const auto& b) { return a + b; };
  CHECK_THROWS(ShapeError, "vmap: the mapped axes must have one size, got 3 and, in argument 1, 2",
               lg::vmap(add)(xs, xs[0]));
  CHECK_THROWS(ShapeError, "argument 1 must have the axis 0", lg::vmap(add)(xs, xs[0][0]));
  CHECK_THROWS(ShapeError, "an entry for each of the 2 arguments",
               lg::vmap(add, {.in_axes = {0}})(xs, xs));
  CHECK_THROWS(ShapeError, "a tensor to map over",
               lg::vmap(add, {.in_axes = {shared, shared}})(xs, xs));
  CHECK_THROWS(TypeError, "argument 1 has none", lg::vmap(add, {.in_axes = {0, 0}})(xs, 1.0));
  CHECK_THROWS(ShapeError, "vmap", lg::vmap(add, {.out_axes = 2})(xs, xs));
  CHECK_THROWS(ShapeError, "[2]", lg::vmap(add, {.in_axes = {0, shared}})(xs, lg::ones({5})));
  CHECK_THROWS(ShapeError, "another number",
               lg::vmap([](const Tensor& x) { return x[0].item(); })(xs));
  CHECK_THROWS(DomainError, "vmap, at member 2: Normal", lg::vmap([](const Tensor& scale) {
                 return dist::Normal(0.0, scale).log_prob(1.0);
               })(lg::tensor({1., 1., 1., 1., 1., -1.}, {3, 2})));
  CHECK_THROWS(ShapeError, "index 7 is out of range", lg::vmap([&](const Tensor& at) {
                 return lg::index_select(xs, 0, at);
               })(lg::full({2, 1}, 7, {.dtype = lg::i64})));

  lg::Tape tape;
  Tensor escaped;
  lg::vmap([&](const Tensor& x) { return escaped = lg::sin(x); })(tape.watch(xs));
  CHECK_THROWS(TapeError, "vmap", lg::sum(escaped));
  CHECK_THROWS(TapeError, "vmap", escaped[0]);
}

BOOST_AUTO_TEST_SUITE_END()
