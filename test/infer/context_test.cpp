#include <numbers>
#include <set>
#include <sstream>

#include "support.hpp"

namespace {

using lg::infer::Context;
using In = const Tensor&;
namespace sets = dist::constraints;

const dist::Normal standard(0.0, 1.0);
const double log_peak = -0.5 * std::log(2 * std::numbers::pi);

}  // namespace

BOOST_FIXTURE_TEST_SUITE(infer_context, Fixture)

BOOST_AUTO_TEST_CASE(plates_nest_and_last_to_the_end_of_their_scope) {
  const lg::infer::Trace trace = lg::infer::trace(rng, [](Context& c) {
    {
      const auto outer = c.plate("outer", 3);
      const auto far = c.plate("far", 5, -3);
      c.sample("a", standard);
      const auto inner = c.plate("inner", 40, {.subsample_size = 4});
      BOOST_CHECK_EQUAL(inner.axis(), -2);
      c.sample("b", standard.expand(2).to_event(1));
    }
    c.sample("c", standard);
  });
  BOOST_CHECK_EQUAL(trace["a"].value.shape(), (Shape{5, 1, 3}));
  BOOST_CHECK_EQUAL(trace["b"].value.shape(), (Shape{5, 4, 3, 2}));
  BOOST_CHECK_EQUAL(trace["b"].scale, 10);
  BOOST_CHECK_EQUAL(trace["c"].value.shape(), Shape());
}

BOOST_AUTO_TEST_CASE(masks_and_scales_multiply_and_hide_what_is_missing) {
  const Tensor y = lg::tensor({1.0, not_a_number, 2.0, 3.0});
  const auto model = [&](Context& c, In mu) {
    const auto rows = c.plate("rows", 8, {.subsample_size = 4});
    c.factor("bonus", 0.5);
    const auto present = c.mask(!lg::isnan(y));
    const auto weights = c.scale(lg::tensor({1.0, not_a_number, 3.0, 0.0}));
    const auto half = c.scale(0.5);
    c.observe("y", dist::Normal(mu, 1.0), y);
    c.factor("penalty", -y);
    const auto nothing = c.mask(false);
    c.observe("ignored", dist::Exponential(-1.0), y);
  };
  const auto log_joint = [&](In mu) { return lg::infer::trace(rng, model, mu).log_prob_sum(); };
  const auto [value, grads] = lg::value_and_grad(log_joint)(0.0);
  CHECK_VALUES(value, {4 + (4 * log_peak - 0.5 - 6) - 7});
  CHECK_VALUES(grads[0], {7});
}

BOOST_AUTO_TEST_CASE(a_deterministic_site_adds_no_storage) {
  const Tensor x = lg::randn(rng, {8192, 9}, {.dtype = lg::f32});
  lg::infer::Trace trace;
  const std::size_t peak = peak_bytes_of([&] {
    trace = lg::infer::trace(rng, [&](Context& c) {
      const auto cells = c.plate("cells", 8192, -2);
      c.deterministic("x", x);
    });
    CHECK_VALUES(trace.log_prob_sum() + trace["x"].log_prob_sum(), {0});
  });
  BOOST_CHECK_LE(peak, 16);
  BOOST_CHECK_EQUAL(trace["x"].logical_bytes(), std::size_t{8192} * 8192 * 9 * 4);
  std::ostringstream text;
  text << trace;
  BOOST_CHECK_MESSAGE(
      text.str().find("[8192, 1]  [8192, 9]  cells      2415919104         294912\n") !=
          std::string::npos,
      text.str());
}

BOOST_AUTO_TEST_CASE(a_subsample_is_uniform_and_has_no_repeats) {
  std::vector<double> times(6);
  for (int run = 0; run < 600; ++run) {
    lg::infer::trace(rng, [&](Context& c) {
      const auto rows = c.plate("rows", 6, {.subsample_size = 3});
      const auto members = rows.subsample(lg::arange(6)).to_vector<int>();
      if (std::set(members.begin(), members.end()).size() != 3) BOOST_FAIL("a repeat");
      for (const int member : members) ++times.at(member);
    });
  }
  CHECK_VALUES(lg::tensor(times), std::vector(6, 300.0), 4 * std::sqrt(150) / 300);

  lg::infer::trace(rng, [](Context& c) {
    const Tensor first = c.plate("huge", std::int64_t{1} << 50U, {.subsample_size = 3}).indices();
    BOOST_CHECK(lg::all(first == c.plate("huge", std::int64_t{1} << 50U).indices()).item<bool>());
  });
}

BOOST_AUTO_TEST_CASE(a_prediction_redraws_the_data) {
  const auto model = [](Context& c, In y) {
    const Tensor mu = c.sample("mu", dist::Normal(5.0, 1.0));
    c.deterministic("twice", 2 * mu);
    const auto rows = c.plate("rows", 3);
    c.observe("y", dist::Normal(mu, 1e-9), y);
  };
  const lg::infer::Samples prior = lg::infer::predict(rng, model, 400, Tensor());
  CHECK_VALUES(lg::mean(prior.at("mu")), {5}, 0.04);
  CHECK_AGREES(prior.at("twice"), 2 * prior.at("mu"));
  const lg::infer::Samples given = {{"mu", lg::tensor({1.0, 2.0})}};
  CHECK_VALUES(lg::infer::predict(rng, model, given, lg::zeros(3)).at("y"), {1, 1, 1, 2, 2, 2},
               1e-8);
  CHECK_THROWS(ModelError, "site 'nu': it has draws",
               lg::infer::predict(rng, model, {{"nu", lg::ones(2)}}, Tensor()));
  CHECK_THROWS(ShapeError, "site 'mu': the model draws shape []",
               lg::infer::predict(rng, model, {{"mu", lg::ones({2, 2})}}, Tensor()));
}

BOOST_AUTO_TEST_CASE(a_model_is_a_density_on_the_whole_space) {
  const lg::infer::UnconstrainedModel model([](Context& c) {
    const Tensor high = c.sample("high", dist::Exponential(1.0));
    c.sample("x", dist::Uniform(0.0, high));
    c.sample("p", dist::Beta(5.0, 5.0));
    const auto twice = c.scale(2);
    c.sample("flat", dist::ImproperUniform(sets::positive));
  });
  const Tensor u = lg::tensor({0.0, 0.0, 40.0, 1.5});
  const auto [value, grads] = lg::value_and_grad(model)(u);
  CHECK_VALUES(value, {-1 + std::log(0.25) + std::log(630) - 200 + 1.5});
  CHECK_VALUES(1 + grads[0], {1, 1, -4, 2});
  LEANGRAD_CHECK_RULE(model, lg::randn(rng, 4), RuleOptions{.max_saved_bytes = 256});
  const lg::infer::Samples values = {{"high", lg::scalar(4.0)}, {"x", lg::scalar(3.0)}};
  CHECK_VALUES(model.unconstrain(values, u), {std::log(4.0), std::log(3.0), 40, 1.5});
  CHECK_VALUES(model.constrain(u).at("x"), {0.5});
  CHECK_THROWS(ShapeError, "a vector of 4", model(lg::zeros(3)));
  CHECK_THROWS(DomainError, "must be positive", dist::ImproperUniform(sets::positive).log_prob(-1));
  CHECK_THROWS(TypeError, "has no draws", dist::ImproperUniform(sets::positive).sample(rng));
}

BOOST_AUTO_TEST_CASE(bad_models_name_their_site) {
  const auto in_plate = [&](const std::function<void(Context&)>& body) {
    lg::infer::trace(rng, [&](Context& c) {
      const auto rows = c.plate("rows", 3);
      c.sample("first", standard);
      body(c);
    }).log_prob_sum();
  };
#define CHECK_MODEL(Exception, text, ...) \
  CHECK_THROWS(Exception, text, in_plate([](Context& c) { static_cast<void>(__VA_ARGS__); }))
  CHECK_MODEL(ModelError, "site 'first': a name must appear only once",
              c.sample("first", standard));
  CHECK_MODEL(ModelError, "site 'first': a name must appear only once", c.param("first", 1.0));
  CHECK_MODEL(ShapeError, "site 'z': plate 'rows' needs size 3", c.sample("z", standard.expand(4)));
  CHECK_MODEL(ShapeError, "site 'y': plate 'rows' needs size 3",
              c.observe("y", standard, lg::ones(2)));
  CHECK_MODEL(ShapeError, "site 'y': inside plate 'rows' every batch axis needs a plate",
              c.observe("y", standard, lg::ones({3, 1})));
  CHECK_MODEL(TypeError, "site 'y'", c.observe("y", standard, Tensor()));
  CHECK_MODEL(DomainError, "site 'z': Normal: scale", c.sample("z", dist::Normal(0.0, -1.0)));
  CHECK_MODEL(DomainError, "site 'w': param: the start must be positive",
              c.param("w", -1.0, sets::positive));
  CHECK_MODEL(ModelError, "site 'w': a parameter needs a start", c.param("w"));
  CHECK_MODEL(ModelError, "plate 'rows': it is already open", c.plate("rows", 3));
  CHECK_MODEL(ShapeError, "axis -1 belongs to plate 'rows'", c.plate("more", 3, -1));
  CHECK_MODEL(ShapeError, "its axis counts from the end", c.plate("more", 10, 5));
  CHECK_MODEL(ShapeError, "got 4 of 3", c.plate("more", 3, {.subsample_size = 4}));
  CHECK_MODEL(DomainError, "plate 'more': subsample: each index",
              c.plate("more", 3, {.subsample = lg::tensor({3}, {.dtype = lg::i64})}));
  CHECK_MODEL(DomainError, "scale: it must be finite", c.scale(-1));
  CHECK_MODEL(TypeError, "mask: it must be boolean", c.mask(lg::ones(3)));
  CHECK_MODEL(DomainError, "site 'z': scale: it must not be negative",
              std::pair{c.scale(-lg::ones(3)), c.sample("z", standard)});
#undef CHECK_MODEL
  CHECK_THROWS(ShapeError, "site 'mu': a mask or a scale must not widen",
               lg::infer::trace(rng, [](Context& c) {
                 const auto kept = c.mask(lg::ones(5) > 0);
                 c.sample("mu", standard);
               }));
}

BOOST_AUTO_TEST_SUITE_END()
