// The ways in which a recorded function could go stale.
#include <sstream>

#include "support.hpp"

namespace {

using In = const Tensor&;

// It reads its elements, and counts its calls.
struct CubeOnHost {
  static constexpr auto name = "cube";
  int* calls;

  Tensor forward(In x) const {
    ++*calls;
    return lg::scalar(std::pow(x.item(), 3));
  }
  static auto pullback(lg::Capture& capture, In x, In /*y*/) {
    return [x = capture.save(x)](In dy) { return 3 * dy * *x * *x; };
  }
};

struct SizeWithSign {
  static constexpr auto name = "size";

  static lg::WithResidual<Tensor, double> forward(In x) {
    return {lg::abs(x), x.item() < 0 ? -1.0 : 1.0};
  }
  static auto pullback(lg::Capture& /*capture*/, In /*x*/, In /*y*/, double sign) {
    return [sign](In dy) { return sign * dy; };
  }
};

struct Positives {
  static constexpr auto name = "positives";

  static Tensor forward(In x) { return lg::masked_select(x, x > 0); }
  static auto pullback(lg::Capture& /*capture*/, In /*x*/, In /*y*/) {
    return [](In /*dy*/) { return Tensor(); };
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_traps, Fixture)

BOOST_AUTO_TEST_CASE(a_host_read_throws_and_names_the_way_out) {
  const Tensor x = lg::tensor({1.0, 2.0});
  const auto branch = lg::compile(lg::value_and_grad(
      [](In a) { return lg::sum(a).item() > 0 ? lg::sum(a * a) : -lg::sum(a); }));
  CHECK_THROWS(TapeError,
               "item: a compiled function must not read a value that depends on its arguments",
               branch(x));
  CHECK_THROWS(TapeError, "use where()", lg::compile([](In a) { return a.to_vector().size(); })(x));
  CHECK_THROWS(TapeError, "masked_select: a compiled",
               lg::compile([](In a) { return lg::masked_select(a, a > 0); })(x));
  CHECK_THROWS(TapeError, "one_hot: a compiled",
               lg::compile([](In a) { return lg::one_hot(a.to(lg::i64)); })(x));
  CHECK_THROWS(TapeError, "print: a compiled",
               lg::compile([](In a) { return (std::ostringstream() << a).good(); })(x));

  const auto select = lg::compile(lg::value_and_grad(
      [](In a) { return lg::where(lg::sum(a) > 0, lg::sum(a * a), -lg::sum(a)); }));
  CHECK_VALUES(select(x).value, {5});
  const auto [value, grads] = select(lg::tensor({-1.0, -3.0}));
  CHECK_VALUES(value, {4});
  CHECK_VALUES(grads[0], {-1, -1});
}

BOOST_AUTO_TEST_CASE(the_key_holds_layouts_dtypes_and_numbers) {
  const auto f = [](In x, double scale, int axis) {
    return std::tuple(lg::sum(lg::reshape(x, {1, 4})[0] * lg::arange(4)) * scale, x.size(axis),
                      x.dtype());
  };
  const auto fast = lg::compile(f);
  const Tensor m = lg::tensor({{1.0, 2.0}, {3.0, 4.0}});
  for (int pass = 0; pass < 2; ++pass) {
    for (const Tensor& x : {m, lg::transpose(m), lg::flip(m, 0), m.to(lg::f32),
                            lg::expand(m[1], {2, 2}), lg::reshape(m, {4, 1})}) {
      for (const double scale : {2.0, -0.0}) {
        const auto [value, size, dtype] = fast(x, scale, pass);
        CHECK_AGREES(value, std::get<0>(f(x, scale, pass)), 0);
        BOOST_CHECK(size == x.size(pass) && dtype == x.dtype());
      }
    }
  }
  BOOST_CHECK_EQUAL(fast.stats().recordings, 24);

  // A number becomes a tensor where the function needs one, and then needs no plan of its own.
  const auto times = lg::compile([](In a, In b) { return a * b; });
  CHECK_VALUES(times(m[0], 2.0) + times(m[1], 3.0), {11, 16});
  BOOST_CHECK_EQUAL(times.stats().recordings, 1);
}

BOOST_AUTO_TEST_CASE(each_argument_is_its_own) {
  const auto fast = lg::compile([](In a, In b) {
    return Tensors{lg::exp(a) - lg::exp(b), b[1], a, lg::ones(2)};
  });
  const Tensor v = lg::tensor({1.0, 2.0});
  CHECK_VALUES(fast(v, v)[0], {0, 0});
  const Tensors results = fast(lg::zeros(2), lg::log(v));
  CHECK_VALUES(lg::cat({results[0], lg::unsqueeze(results[1], 0), results[2], results[3]}),
               {0, -1, std::log(2.0), 0, 0, 1, 1});
  // A result that is a constant of the plan is never overwritten.
  CHECK_VALUES(std::move(fast(v, v)[3]) + 1, {2, 2});
  CHECK_VALUES(fast(v, v)[3], {1, 1});

  const auto update =
      lg::compile([](const Tensors& steps) { return steps[0].defined() ? steps[0] : -steps[1]; });
  CHECK_VALUES(update(Tensors{Tensor(), v}), {-1, -2});
  CHECK_VALUES(update(Tensors{v, v}), {1, 2});
}

BOOST_AUTO_TEST_CASE(captures_are_frozen_and_must_not_be_tracked) {
  Tensor c = lg::tensor({2.0, 3.0});
  const auto fast = lg::compile([&](In x) { return lg::sum(x * c); });
  const Tensor x = lg::ones(2);
  CHECK_VALUES(fast(x), {5});
  c = 10 * c;
  CHECK_VALUES(fast(x), {5});
  CHECK_THROWS(TapeError, "something that it captures has changed", lg::grad(fast)(x));

  lg::Tape tape;
  c = tape.watch(c);
  CHECK_THROWS(TapeError, "must not capture a tracked tensor", fast(lg::ones(1)));
  CHECK_THROWS(TapeError, "must not capture a tracked tensor",
               lg::compile(lg::grad([&](In a) { return lg::sum(a * c); }))(x));
}

BOOST_AUTO_TEST_CASE(an_adopted_buffer_is_frozen_too, CPU_ONLY) {
  std::array data{2.0, 3.0};
  const Tensor c = lg::adopt(data.data(), 2, [](double* /*data*/) {});
  const auto fast = lg::compile([&](In x) { return lg::sum(x * c) / lg::sum(c); });
  CHECK_VALUES(fast(lg::ones(2)), {1});
  CHECK_VALUES(lg::grad(lg::compile([&](In x) { return lg::sum(x * c); }))(lg::ones(2)), {2, 3});
  data[0] = 7;
  CHECK_VALUES(fast(lg::ones(2)), {1});
  CHECK_THROWS(TapeError, "something that it captures has changed", lg::grad(fast)(lg::ones(2)));
}

BOOST_AUTO_TEST_CASE(an_argument_is_tracked_if_it_is_in_the_call) {
  const auto fast = lg::compile([](In a, In b) {
    return (a.requires_grad() ? 3 : 1) * (b.requires_grad() ? 5 : 1) * a * a * b;
  });
  const Tensor two = lg::scalar(2.0);
  CHECK_VALUES(fast(two, two), {8});
  const auto [value, gradients] = lg::value_and_grad(fast, {.argnums = {0}})(two, two);
  CHECK_VALUES(value, {24});
  CHECK_VALUES(gradients[0], {24});
  CHECK_VALUES(lg::grad(lg::grad(fast))(two, two), {12});
  CHECK_VALUES(lg::value_and_grad(fast)(two, two).value, {120});
}

BOOST_AUTO_TEST_CASE(a_recorded_tensor_cannot_be_used_afterwards) {
  Tensor escaped;
  lg::compile([&](In x) { return escaped = 2 * x; })(lg::ones(500));
  CHECK_THROWS(TapeError, "has no elements anywhere else", escaped + 1);
  CHECK_THROWS(TapeError, "has no elements anywhere else", lg::matmul(escaped, escaped));
  CHECK_THROWS(TapeError, "has no elements anywhere else", escaped[0].item());
  CHECK_THROWS(TapeError, "has no elements anywhere else",
               lg::compile([&](In x) { return x * escaped; })(lg::ones(1)));
}

BOOST_AUTO_TEST_CASE(a_rule_of_your_own_runs_in_each_replay) {
  int calls = 0;
  const auto f = [&](In x) {
    return lg::apply(CubeOnHost{&calls}, 2 * x) + lg::apply(SizeWithSign{}, x);
  };
  const auto fast = lg::compile(lg::value_and_grad(f));
  CHECK_VALUES(fast(lg::scalar(1.0)).grads[0], {25});
  calls = 0;
  const auto [value, grads] = fast(lg::scalar(-2.0));
  CHECK_VALUES(value, {-62});
  CHECK_VALUES(grads[0], {95});
  BOOST_CHECK_EQUAL(calls, 1);
  LEANGRAD_CHECK_RULE(lg::compile(f), -0.7, RuleOptions{.max_saved_bytes = 8});

  const auto ragged = lg::compile([](In x) { return lg::sum(lg::apply(Positives{}, x)); });
  CHECK_VALUES(ragged(lg::tensor({1.0, -1.0})), {1});
  CHECK_THROWS(ShapeError, "positives: in a compiled function it must give the same shape",
               ragged(lg::ones(2)));
}

BOOST_AUTO_TEST_CASE(scalar_code_branches_in_each_replay, CPU_ONLY) {
  const auto branch = [](const auto& v) { return v[0] > 0 ? v[0] * v[0] * v[1] : -v[1]; };
  const auto f = [&](In x) { return lg::apply_scalar<std::vector>(branch, 2 * x); };
  const auto fast = lg::compile([&](In x) { return std::pair(lg::grad(f)(x), lg::hvp(f, x, x)); });
  CHECK_VALUES(fast(lg::tensor({-1.0, 3.0})).first, {0, -2});
  const auto [slope, curvature] = fast(lg::tensor({1.0, 3.0}));
  CHECK_VALUES(slope, {48, 8});
  CHECK_VALUES(curvature, {96, 16});
  CHECK_THROWS(TapeError, "a compiled function must not read", lg::compile([](In x) {
                 lg::save_npy("unwritten.npy", x);
                 return x;
               })(lg::ones(2)));
}

BOOST_AUTO_TEST_CASE(a_reference_to_a_local_variable_is_never_replayed, CPU_ONLY) {
  const auto by_reference = [](In x, double k) {
    return lg::apply_scalar<std::vector>([&](const auto& v) { return k * v[0] * v[0]; }, x);
  };
  const Tensor x = lg::tensor({2.0});
  const auto fast = lg::compile(by_reference);
  for (int call = 0; call < 2; ++call) CHECK_VALUES(fast(x, 3.0), {12});
  CHECK_VALUES(lg::compile(lg::grad(by_reference))(x, 3.0), {12});
  CHECK_VALUES(lg::grad(fast)(x, 3.0), {12});
  BOOST_CHECK(!fast.plan(x, 3.0).is_compiled);

  const auto counted = lg::compile([](In a) {
    int calls = 0;
    return lg::apply(CubeOnHost{&calls}, a);
  });
  BOOST_CHECK(!counted.plan(x).is_compiled);
  const auto root = lg::compile([](In t, double power) {
    return lg::custom_root([&](In y, In a) { return lg::pow(y, power) - a; },
                           [&](In a) { return lg::pow(a, 1 / power); }, t);
  });
  CHECK_VALUES(root(4 * x, 3.0), {2});

  const double outer = 3;
  const auto lasting = lg::compile([&](In a) {
    return lg::apply_scalar<std::vector>([&](const auto& v) { return outer * v[0]; }, a);
  });
  BOOST_CHECK(lasting.plan(x).is_compiled);
}

BOOST_AUTO_TEST_CASE(a_change_inside_an_opaque_call_is_noticed, CPU_ONLY) {
  double k = 2;
  const auto fast = lg::compile([&](In x) {
    return lg::apply_scalar<std::vector>([k](const auto& v) { return k * v[0]; }, x);
  });
  CHECK_VALUES(fast(lg::ones(1)), {2});
  k = 5;
  CHECK_THROWS(TapeError, "must give the same result", lg::grad(fast)(lg::ones(1)));
}

BOOST_AUTO_TEST_CASE(a_failed_check_comes_before_a_later_exception) {
  const auto fast = lg::compile([](In scale) -> Tensor {
    static_cast<void>(dist::Normal(0.0, scale).log_prob(0.0));
    throw std::range_error("later");
  });
  CHECK_THROWS(DomainError, "scale must be positive", fast(-lg::ones(2)));
  BOOST_CHECK_THROW(fast(lg::ones(2)), std::range_error);
}

BOOST_AUTO_TEST_CASE(a_check_respects_masks_and_is_never_dropped) {
  const auto fast = lg::compile([](In scale, In observed, lg::Generator& generator) {
    Tensor noise = lg::randn(generator, 2);
    static_cast<void>(dist::Normal(0.0, scale).mask(observed).log_prob(noise));
    return noise;
  });
  const Tensor scale = lg::tensor({{1.0, -1.0}});
  BOOST_CHECK_EQUAL(fast(scale, scale > 0, rng).numel(), 2);
  CHECK_THROWS(DomainError, "Normal: scale must be positive, got -1 at index [0, 1]",
               fast(scale, scale < 0, rng));
  BOOST_CHECK_EQUAL(rng.calls(), 1);

  const auto choose = lg::compile(
      [](In logits, In k) { return dist::Categorical::from_logits(logits).log_prob_sum(k); });
  CHECK_VALUES(choose(lg::zeros(2), lg::ones(3)), {-3 * std::log(2.0)});
  CHECK_THROWS(DomainError, "to the last category, got 1000000000",
               choose(lg::zeros(2), lg::full(3, 1e9)));
}

BOOST_AUTO_TEST_CASE(each_replay_draws_afresh) {
  const auto f = [](In x, lg::Generator& a, lg::Generator& b) {
    lg::Generator fixed(7);
    const Tensor first = lg::rand(a, 3) + lg::rand(fixed, 3);
    const auto noisy = lg::checkpoint(
        [](In y, lg::Generator& g) { return lg::square(dist::Beta(y, 2.0).rsample(g, 3)); });
    return lg::sum(first * noisy(x, b)) + dist::Categorical(lg::ones(99)).sample(a);
  };
  const auto inside = lg::value_and_grad(lg::compile(f));
  const auto around = lg::compile(lg::value_and_grad(f));
  const Tensor x = lg::scalar(1.5);
  for (const bool is_shared : {false, true, false}) {
    std::array first{rng, rng, rng};
    std::array second{lg::Generator(1), lg::Generator(1), lg::Generator(1)};
    auto& other = is_shared ? first : second;
    const lg::ValueAndGrad expected = lg::value_and_grad(f)(x, first[0], other[0]);
    for (const lg::ValueAndGrad& actual :
         {inside(x, first[1], other[1]), around(x, first[2], other[2])}) {
      CHECK_AGREES(actual.value, expected.value);
      CHECK_AGREES(actual.grads[0], expected.grads[0]);
    }
    BOOST_CHECK(first[1].calls() == first[0].calls() && other[2].calls() == other[0].calls());
    rng = first[0];
  }

  CHECK_THROWS(TapeError, "must take its Generator as an argument",
               lg::compile([&](In y) { return y + lg::rand(rng, {}); })(x));
  CHECK_THROWS(TapeError, "has no state to read",
               lg::compile([](lg::Generator& g) { return g.calls(); })(rng));
  CHECK_THROWS(TapeError, "must not assign to a Generator", lg::compile([](lg::Generator& g) {
                 return lg::rand(g = lg::Generator(1), 2);
               })(rng));
}

BOOST_AUTO_TEST_SUITE_END()
