#include <map>
#include <optional>

#include "support.hpp"

namespace {
namespace structs {

struct Layer {
  Tensor w, b;
  LEANGRAD_FIELDS(w, b);
};

struct Net {
  std::vector<Layer> layers;
  Tensor scale;
  LEANGRAD_FIELDS(layers, scale);
};
static_assert(std::is_aggregate_v<Net> && lg::Tree<std::vector<Net>>);

Net net_of(double w0, double b0, double w1, double b1, double scale) {
  return {{{lg::scalar(w0), lg::scalar(b0)}, {lg::scalar(w1), lg::scalar(b1)}}, lg::scalar(scale)};
}

// s (w1 (w0 x + b0) + b1). At net_of(2, 3, 5, 7, 11) and x = 1 it is 352.
Tensor predict(const Net& net, Tensor x) {
  for (const Layer& layer : net.layers) x = layer.w * x + layer.b;
  return net.scale * x;
}
const std::vector<double> slopes = {55, 55, 55, 11, 32};

template <class T>
Tensor stacked(const T& tree) {
  return lg::stack(lg::tree_leaves(tree));
}

// All that is not a variable.
struct Mixed {
  Tensor x, index, missing;
  int power = 2;
  std::string mode = "plain";
  Tensor offset = lg::scalar(0.0);
  std::optional<double> factor = {};
  LEANGRAD_FIELDS(x, index, missing, power);
};

Mixed mixed() {
  return {lg::tensor({2.0, 3.0}), lg::tensor(std::vector<std::int64_t>{1}, {1}), {}};
}

Tensor picked(const Mixed& m) {
  const Tensor y = lg::sum(lg::pow(lg::index_select(m.x, 0, m.index) + m.offset, m.power));
  return m.factor.value_or(1) * (m.mode == "plain" ? y : -y);
}

class Counter {
 public:
  Counter(Tensor start, int steps) : total(std::move(start)), count(steps) {}
  Tensor total;
  int count;

 private:
  LEANGRAD_FIELDS(total, count);
};

struct Activated {
  Tensor x;
  std::function<Tensor(const Tensor&)> activation;
  LEANGRAD_FIELDS(x);
};

BOOST_FIXTURE_TEST_SUITE(transforms_structs, Fixture)

BOOST_AUTO_TEST_CASE(a_struct_counts_as_its_tensors) {
  const Net net = net_of(2, 3, 5, 7, 11);
  const Tensor x = lg::scalar(1.0);
  CHECK_VALUES(stacked(lg::grad(predict)(net, x)), slopes);
  const lg::ValueAndGrad all = lg::value_and_grad(predict)(net, x);
  CHECK_VALUES(all.value, {352});
  CHECK_VALUES(lg::stack(all.grads), {55, 55, 55, 11, 32, 110});
  const Tensors first = lg::value_and_grad(predict, {.argnums = {0}})(net, 1.0).grads;
  CHECK_VALUES(lg::tree_unflatten(net, first).layers[1].b, {11});
  CHECK_THROWS(ShapeError, "the tree has 5 tensors, got 6", lg::tree_unflatten(net, all.grads));
  BOOST_CHECK(!net.scale.requires_grad());
  LEANGRAD_CHECK_RULE(predict, net, x);
}

BOOST_AUTO_TEST_CASE(what_has_no_fields_passes_through) {
  struct Data {
    Tensor x;
  };
  const Tensor two = lg::scalar(2.0);
  const auto f = [](const Data& data, const std::array<Tensor, 2>& pair, const Tensor& w) {
    return data.x * pair[1] * w;
  };
  const Tensors grads = lg::value_and_grad(f)(Data{two}, std::array{two, two}, two).grads;
  BOOST_REQUIRE_EQUAL(grads.size(), 3);
  BOOST_CHECK(!grads[0].defined() && !grads[1].defined());
  CHECK_VALUES(grads[2], {4});
}

BOOST_AUTO_TEST_CASE(fields_may_be_any_container) {
  struct All {
    LEANGRAD_FIELDS(array, pair, some, none, named);
    std::array<Tensor, 1> array;
    std::pair<int, Layer> pair;
    std::optional<Tensor> some, none;
    std::map<std::string, Tensor> named;
  };
  const auto n = [](double value) { return lg::scalar(value); };
  const All all{{n(1)}, {9, {n(2), n(3)}}, n(4), {}, {{"b", n(6)}, {"a", n(5)}}};
  const auto squares = [](const All& a) { return lg::sum(stacked(a) * stacked(a)); };
  const All slope = lg::compile(lg::grad(squares))(all);
  CHECK_VALUES(stacked(slope), {2, 4, 6, 8, 10, 12});
  BOOST_CHECK(slope.pair.first == 9 && !slope.none);

  const auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
  CHECK_VALUES(lg::tree_map(add, all, slope).named.at("b"), {18});
  All renamed = all;
  renamed.named = {{"a", n(5)}, {"c", n(6)}};
  CHECK_THROWS(ShapeError, "`named[1].key[0]` differs", lg::tree_map(add, all, renamed));
}

BOOST_AUTO_TEST_CASE(only_listed_real_tensors_have_derivatives) {
  Mixed m = mixed();
  m.offset = lg::scalar(1.0);
  const Mixed slope = lg::grad(picked)(m);
  CHECK_VALUES(slope.x, {0, 8});
  CHECK_VALUES(slope.offset, {1});
  BOOST_CHECK(!slope.index.defined() && !slope.missing.defined() && slope.power == 2);
  CHECK_VALUES(lg::hvp(picked, m, slope).x, {0, 16});
  CHECK_VALUES(lg::grad(lg::checkpoint(picked))(m).x, {0, 8});
  CHECK_VALUES(lg::grad(lg::compile(picked))(m).x, {0, 8});
  CHECK_VALUES(lg::hessian(picked)(m)[0].x, {0, 0, 0, 2});
  CHECK_VALUES(lg::vjp(lg::grad(picked), m).pullback(slope)[0], {0, 16});

  const Mixed moved = lg::optim::SGD({.learning_rate = 0.25}).step(m, slope);
  CHECK_VALUES(moved.x, {2, 1});
  CHECK_VALUES(moved.index, {1});
  CHECK_VALUES(moved.offset, {1});
}

BOOST_AUTO_TEST_CASE(directions_and_results_are_structs) {
  const Net net = net_of(2, 3, 5, 7, 11);
  Net direction = net_of(1, 0, 0, 0, 2);
  direction.layers[1].w = {};
  CHECK_VALUES(lg::jvp(predict, net, direction, 1.0).tangent, {55 + 2 * 32});
  CHECK_VALUES(stacked(lg::hvp(predict, net, direction, 1.0)), {10, 10, 21, 2, 5});
  CHECK_VALUES(stacked(lg::jacobian(predict)(net, 1.0)), slopes);
  CHECK_VALUES(stacked(lg::hessian(predict)(net, 1.0)[4]), {5, 5, 5, 1, 0});

  const auto powers = [](const Tensor& x) { return Layer{x * x, x * x * x}; };
  CHECK_VALUES(stacked(lg::jvp(powers, 2.0, 1.0).tangent), {4, 12});
  CHECK_VALUES(lg::jacobian(powers)(2.0).b, {12});
  const auto [y, pullback] = lg::vjp(lg::checkpoint(powers), 2.0);
  CHECK_VALUES(pullback(y)[0], {4 * 4 + 8 * 12});
}

BOOST_AUTO_TEST_CASE(a_mismatch_says_where) {
  const Net net = net_of(2, 3, 5, 7, 11);
  Net other = net;
  other.layers[1].b = lg::ones(2);
  CHECK_THROWS(ShapeError,
               "jvp: the direction must be like the point, but `layers[1].b` has shape [2]",
               lg::jvp(predict, net, other, 1.0));
  other.layers.pop_back();
  CHECK_THROWS(ShapeError, "`layers` has size 1 and not 2", lg::optim::Adam().step(net, other));
  CHECK_THROWS(ShapeError, "`layers` has size 1",
               lg::vjp([](Net n) { return n; }, net).pullback(other));

  struct Borrowed {
    Tensor& x;
    LEANGRAD_FIELDS(x);
  };
  CHECK_THROWS(TypeError, "`x` is a reference", lg::tree_leaves(Borrowed{other.scale}));
}

BOOST_AUTO_TEST_CASE(a_plan_depends_on_every_member) {
  const auto fast = lg::compile(lg::grad(picked));
  Mixed m = mixed();
  CHECK_VALUES(fast(m).x, {0, 6});
  m.offset = lg::scalar(1.0);
  CHECK_VALUES(fast(m).x, {0, 8});
  CHECK_VALUES(fast(Mixed(m)).offset, {1});
  BOOST_CHECK_EQUAL(fast.stats().recordings, 1);
  m.power = 3;
  CHECK_VALUES(fast(m).x, {0, 48});
  m.mode = "minus";
  CHECK_VALUES(fast(m).x, {0, -48});
  m.factor = 0.5;
  CHECK_VALUES(fast(m).x, {0, -24});
  BOOST_CHECK_EQUAL(fast(m).mode, "minus");
  BOOST_CHECK_EQUAL(fast.stats().recordings, 4);

  // Both lists have the same two tensors.
  const auto first_size = lg::compile([](const std::vector<Tensors>& x) { return x[0].size(); });
  BOOST_CHECK_EQUAL(first_size(std::vector<Tensors>{{m.x}, {m.x}}), 1);
  BOOST_CHECK_EQUAL(first_size(std::vector<Tensors>{{m.x, m.x}, {}}), 2);
}

BOOST_AUTO_TEST_CASE(what_cannot_be_compared_is_not_compiled) {
  const auto fast = lg::compile([](const Activated& a) { return a.activation(a.x); });
  Activated a{lg::scalar(3.0), [](const Tensor& x) { return x * x; }};
  CHECK_VALUES(fast(a), {9});
  a.activation = [](const Tensor& x) { return -x; };
  CHECK_VALUES(fast(a), {-3});
  BOOST_CHECK(!fast.plan(a).is_compiled);
  CHECK_THROWS(TypeError, "must see all", lg::checkpoint([](Activated same) { return same; })(a));

  const auto tick =
      lg::compile([](const Counter& c) { return Counter(c.total * c.count, c.count + 1); });
  const Counter twice = tick(tick(Counter(a.x, 2)));
  CHECK_VALUES(twice.total, {18});
  BOOST_CHECK(twice.count == 4 && tick.plan(twice).is_compiled);
}

BOOST_AUTO_TEST_CASE(a_plain_result_needs_no_default_constructor) {
  struct Plain {
    Counter counter;
    Tensor a, b, undefined, c;
  };
  const auto fast = lg::compile([](const Tensor& x) { return Plain{{x, 7}, x, -x, {}, x * x}; });
  CHECK_VALUES(fast(lg::scalar(2.0)).c, {4});
  const Plain again = fast(lg::scalar(3.0));
  CHECK_VALUES(lg::stack({again.counter.total, again.b, again.c}), {3, -3, 9});
  BOOST_CHECK(again.counter.count == 7 && !again.undefined.defined());
}

BOOST_AUTO_TEST_CASE(a_model_takes_a_struct) {
  // The loss is minus the log-density of N(w, 1) at b.
  const auto model = [](lg::infer::Context& c, const Layer& data) {
    c.observe("b", dist::Normal(data.w + 0 * c.param("unused", lg::scalar(0.0)), 1.0), data.b);
  };
  const auto guide = [](lg::infer::Context& /*c*/, const Layer& /*data*/) {};
  lg::infer::SVI svi(model, guide, lg::optim::SGD(), {.compile = true});
  const double at_mean = svi.step(rng, Layer{lg::scalar(1.0), lg::scalar(1.0)});
  BOOST_CHECK_CLOSE(svi.step(rng, Layer{lg::scalar(1.0), lg::scalar(3.0)}) - at_mean, 2, 1e-10);
}

BOOST_AUTO_TEST_CASE(scan_carries_a_struct) {
  // After three steps from 1, it is w^3 + b (w^2 + w + 1).
  const auto step = [](Counter c, std::int64_t /*i*/, const Layer& p) {
    c.total = p.w * c.total + p.b;
    return c;
  };
  const auto last = [&](const Layer& p) {
    return lg::scan(step, Counter(lg::scalar(1.0), 0), 3, {}, p).total;
  };
  CHECK_VALUES(stacked(lg::grad(last)(Layer{lg::scalar(2.0), lg::scalar(3.0)})), {27, 7});

  const auto counting = [](const Counter& c, std::int64_t /*i*/) {
    return Counter(c.total, c.count + 1);
  };
  CHECK_THROWS(ShapeError, "`count` differs", lg::scan(counting, Counter(lg::ones(1), 0), 2));
}

BOOST_AUTO_TEST_CASE(a_root_and_its_parameters_are_structs) {
  // The root is sqrt(w) and b / sqrt(w).
  const auto residual = [](const Layer& x, const Layer& p) {
    return Layer{x.w * x.w - p.w, x.w * x.b - p.b};
  };
  const auto solver = [](const Layer& p) { return Layer{lg::sqrt(p.w), p.b / lg::sqrt(p.w)}; };
  const auto slope =
      lg::grad([=](const Layer& p) { return lg::custom_root(residual, solver, p).b; });
  const auto fast = lg::compile(slope);
  CHECK_VALUES(stacked(slope(Layer{lg::scalar(4.0), lg::scalar(8.0)})), {-0.5, 0.5});
  CHECK_VALUES(stacked(fast(Layer{lg::scalar(4.0), lg::scalar(8.0)})), {-0.5, 0.5});
  CHECK_VALUES(stacked(fast(Layer{lg::scalar(1.0), lg::scalar(6.0)})), {-3, 1});
}

BOOST_AUTO_TEST_CASE(optimisers_move_a_struct) {
  // Adam's first step is its rate against the sign of the gradient.
  const Net net = net_of(2, 3, 5, 7, 11);
  const Tensors grads = lg::value_and_grad(predict, {.argnums = {0}})(net, 1.0).grads;
  CHECK_VALUES(stacked(lg::optim::Adam({.learning_rate = 1}).step(net, grads)), {1, 2, 4, 6, 10},
               1e-8);

  const auto bowl = [](const Layer& p) {
    const Tensor a = p.w - lg::tensor({1.0, 2.0, 3.0, 4.0}, {2, 2});
    const Tensor b = p.b - lg::sum(p.w);
    return lg::sum(a * a) + b * b;
  };
  const auto found = lg::optim::LBFGS().minimize(bowl, Layer{lg::zeros({2, 2}), lg::scalar(0.0)});
  BOOST_CHECK(found.converged() && found.gradient.w.shape() == Shape({2, 2}));
  CHECK_VALUES(found.x.w, {1, 2, 3, 4}, 1e-6);
  CHECK_VALUES(found.x.b, {10}, 1e-6);
}

BOOST_AUTO_TEST_CASE(random_nets_agree_with_the_chain_rule) {
  const auto fast = lg::compile(lg::grad(predict));
  for (std::size_t depth = 0; depth < 12; ++depth) {
    Net net{{}, lg::randn(rng, {})};
    std::vector<double> inputs = {0.5};
    for (std::size_t i = 0; i < depth; ++i) {
      const Layer& layer = net.layers.emplace_back(Layer{lg::randn(rng, {}), lg::randn(rng, {})});
      inputs.push_back(layer.w.item() * inputs.back() + layer.b.item());
    }
    std::vector<double> expected(2 * depth + 1, inputs.back());
    double carried = net.scale.item();
    for (std::size_t i = depth; i-- > 0; carried *= net.layers[i].w.item()) {
      expected[2 * i] = carried * inputs[i];
      expected[2 * i + 1] = carried;
    }
    CHECK_VALUES(stacked(fast(net, lg::scalar(0.5))), expected, 1e-10);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace structs
}  // namespace
