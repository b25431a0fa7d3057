#include "support.hpp"
#include "transforms/loops/tile_sizer.hpp"

namespace {

using lg::detail::TileBytes;
using LawOf = std::function<dist::Distribution(const Tensors&)>;

// Each parameter has some of the batch axes, and then axes of its own. All are in (0.2, 0.8).
struct TiledRow {
  const char* name;
  LawOf law;
  std::vector<Shape> inner;
  std::size_t tile_bytes = 2500;
};

dist::Distribution normal_mixture(const Tensors& p) {
  return dist::MixtureSameFamily(dist::Categorical::from_logits(p[0]), dist::Normal(p[1], p[2]));
}
dist::Distribution inflated_counts(const Tensors& p) {
  return dist::ZeroInflated(dist::NegativeBinomial::from_logits(4 * p[0], p[1]), p[2]);
}
dist::Distribution log_student(const Tensors& p) {
  return dist::TransformedDistribution(dist::StudentT(9 + p[0], 0.0, 1.0),
                                       {dist::AffineTransform(p[1], p[2]), dist::ExpTransform()});
}

std::vector<TiledRow> tiled_rows() {
  using P = const Tensors&;
  using dist::Categorical, dist::MixtureSameFamily, dist::TransformedDistribution;
  return {
      {"mixture", normal_mixture, {3, 3, 3}},
      {"zero-inflated", inflated_counts, {{}, {}, {}}},
      {"transformed", log_student, {{}, {}, {}}},
      {"mixture of vectors",
       [](P p) {
         return MixtureSameFamily(Categorical(p[0]), dist::Normal(p[1], 1.0).to_event(1));
       },
       {2, {2, 2}}},
      {"mixture of Gaussians",
       [](P p) {
         return MixtureSameFamily(Categorical(p[0]), dist::MultivariateNormal(p[1], lg::eye(2)));
       },
       {2, {2, 2}}},
      {"mixture of inflated counts",
       [](P p) {
         return MixtureSameFamily(Categorical(p[0]),
                                  dist::ZeroInflated(dist::Binomial(4, p[1]), 0.2));
       },
       {2, 2}},
      {"inflated density",
       [](P p) { return dist::ZeroInflated(dist::Gamma(2.0, p[0]), p[1]); },
       {{}, {}}},
      {"moved interval",
       [](P p) {
         return TransformedDistribution(dist::Uniform(-p[0], p[1]),
                                        dist::AffineTransform(p[0], -p[1]));
       },
       {{}, {}}},
      {"unconstrained",
       [](P p) {
         return dist::unconstrained(
             TransformedDistribution(dist::Gamma(2.0, p[0]), dist::AffineTransform(p[0], p[1])));
       },
       {{}, {}}},
      {"squashed mixture",
       [](P p) {
         return TransformedDistribution(normal_mixture(p), dist::IntervalTransform(-p[3], 1.0));
       },
       {2, 2, 2, {}}},
      {"ordered",
       [](P p) {
         return TransformedDistribution(
             dist::Normal(p[0], 1.0), {dist::OrderedTransform(), dist::AffineTransform(p[1], 2.0)});
       },
       {3, 3}},
      {"Dirichlet", [](P p) { return dist::Dirichlet(2 + p[0]); }, {3}, 400},
      {"ordered logistic",
       [](P p) { return dist::OrderedLogistic(p[0], lg::cumsum(p[1], -1)); },
       {{}, 2},
       150},
  };
}

Tensors parameters_for(const TiledRow& row, lg::Generator& rng, const std::function<Shape()>& batch,
                       lg::DType dtype = lg::f64) {
  Tensors p;
  for (const Shape& inner : row.inner) {
    Shape shape = batch();
    for (const std::int64_t size : inner) shape.push_back(size);
    p.push_back(0.2 + 0.6 * lg::rand(rng, shape, {.dtype = dtype}));
  }
  return p;
}

std::string message_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const lg::DomainError& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributions_tiled, Fixture)

BOOST_AUTO_TEST_CASE(tiles_agree_with_the_sum_of_the_terms) {
  const std::vector<Shape> spaces = {{131}, {2, 67}, {43, 3}, {1, 101, 1}};
  const auto coin = [&] { return lg::rand(rng, {}).item() < 0.5; };
  std::size_t trial = 0;
  for (const TiledRow& row : tiled_rows()) {
    for (int repeat = 0; repeat < 3; ++repeat, ++trial) {
      const Shape& space = spaces[trial % spaces.size()];
      const auto some_axes = [&] {
        Shape shape = space;
        for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = coin() ? shape[axis] : 1;
        return repeat == 0 ? Shape() : shape;
      };
      const Tensors p = parameters_for(row, rng, some_axes);
      const Tensor observed = lg::rand(rng, repeat == 2 ? some_axes() : space) < 0.8;
      const int joins = coin() ? space.rank() : 0;
      const auto law = [&](const Tensors& q) {
        const dist::Distribution wide = row.law(q).expand(space);
        return (repeat == 1 ? wide : wide.mask(observed)).to_event(joins);
      };
      const Tensor x = law(p).sample(rng);
      const auto tiled = [&](const Tensors& q) { return law(q).log_prob_sum(x); };
      const auto whole = [&](const Tensors& q) { return lg::sum(law(q).log_prob(x)); };
      const TileBytes tiny(row.tile_bytes);
      BOOST_TEST_CONTEXT(row.name << ", trial " << trial) {
        CHECK_AGREES(tiled(p), whole(p));
        CHECK_AGREES(in_one_vector(lg::grad(tiled)(p)), in_one_vector(lg::grad(whole)(p)), 1e-10);
        if (repeat == 2) {
          CHECK_AGREES(in_one_vector(lg::hvp(tiled, p, p)), in_one_vector(lg::hvp(whole, p, p)),
                       1e-10);
        }
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(an_impossible_value_leaves_the_gradient_of_the_others) {
  // The logarithms are 0, 1 and 2, and a Normal's derivative in its mean is their sum less 3 mu.
  const Tensor y = lg::exp(lg::tensor({0.0, 1.0, -inf, 2.0}));
  const auto gradient = lg::value_and_grad([&](const Tensor& mu) {
    return dist::TransformedDistribution(dist::Normal(mu, 1.0), dist::ExpTransform())
        .log_prob_sum(y);
  });
  const auto check = [](const lg::ValueAndGrad& found) {
    BOOST_CHECK_EQUAL(found.value.item(), -inf);
    CHECK_VALUES(found.grads[0], {1.5});
  };
  const Tensor mu = lg::scalar(0.5);
  check(gradient(mu));
  check(lg::compile(gradient)(mu));
  const TileBytes tiny(1);
  check(gradient(mu));
}

BOOST_AUTO_TEST_CASE(tiles_have_the_derivatives_of_the_density) {
  const TileBytes tiny(100);
  const auto f = [](const Tensor& x, const Tensor& loc) {
    return dist::TransformedDistribution(dist::Normal(loc, 2.0), dist::ExpTransform())
        .log_prob_sum(x);
  };
  const Tensor x = 0.5 + lg::rand(rng, 17);
  CHECK_AGREES(f(x, lg::scalar(0.3)), dist::LogNormal(0.3, 2.0).log_prob_sum(x));
  LEANGRAD_CHECK_RULE(f, x, lg::scalar(0.3), RuleOptions{.max_saved_bytes = 8 * 18});
  const Tensor locs = lg::randn(rng, 3);
  const auto slope = lg::grad([&](const Tensor& loc) { return f(x, loc); });
  const Tensor expected = (lg::sum(lg::log(x)) - 17 * locs) / 4;
  CHECK_AGREES(lg::vmap(slope)(locs), expected);
  CHECK_AGREES(lg::compile(slope)(locs[0]), expected[0]);
}

BOOST_AUTO_TEST_CASE(the_peak_does_not_grow_with_the_data, CPU_ONLY) {
  const std::vector<TiledRow> rows = tiled_rows();
  for (const TiledRow& row : std::span(rows).first(3)) {
    for (const Shape& space : {Shape{40'000}, Shape{400'000}, Shape{2, 70'001}}) {
      const lg::DType dtype = space.rank() == 2 ? lg::f32 : lg::f64;
      const Tensors p = parameters_for(
          row, rng, [] { return Shape(); }, dtype);
      const Tensor x = lg::ceil(3 * lg::rand(rng, space, {.dtype = dtype}) + 0.1);
      const auto f = [&](const Tensors& q) { return row.law(q).log_prob_sum(x); };
      BOOST_TEST_CONTEXT(row.name << " on " << space) {
        BOOST_CHECK_LE(peak_bytes_of([&] { lg::grad(f)(p); }), 1'000'000);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(any_layout_takes_little_more_than_the_gradients, CPU_ONLY) {
  const TileBytes small(40'000);
  const auto peak = [&](const Shape& space, const Shape& own) {
    const Tensor x = lg::ones(space);
    const Tensor observed = lg::rand(rng, space) < 0.9;
    const Tensors p = {lg::scalar(1.0), lg::zeros(own), lg::scalar(0.3)};
    const auto f = [&](const Tensors& q) {
      const Tensors wide = {q[0], q[1], lg::expand(q[2], space)};
      return inflated_counts(wide).mask(observed).to_event(1).log_prob_sum(x);
    };
    return peak_bytes_of([&] { lg::grad(f)(p); }) - p[1].logical_bytes();
  };
  BOOST_CHECK_LE(peak({30'000}, {30'000}), 45'000);
  BOOST_CHECK_LE(peak({3, 20'000}, {20'000}), 45'000);
  BOOST_CHECK_LE(peak({3, 20'000}, {3, 1}), 45'000);
  BOOST_CHECK_LE(peak({5, 6, 7, 8, 7, 6}, {}), 45'000);
}

BOOST_AUTO_TEST_CASE(a_failed_check_counts_from_the_start_of_the_data) {
  const TileBytes tiny(1000);
  const Tensor at = lg::arange(300);
  const Tensor x = lg::where(at == 290, not_a_number, lg::where(at == 100, -1.0, 1.0));
  const std::vector<TiledRow> rows = tiled_rows();
  for (const TiledRow& row : std::span(rows).first(3)) {
    const dist::Distribution law = row.law(parameters_for(row, rng, [] { return Shape(); }));
    const std::string expected = message_of([&] { law.log_prob(x); });
    BOOST_CHECK_NE(expected.find(" at index "), std::string::npos);
    BOOST_CHECK_EQUAL(message_of([&] { law.log_prob_sum(x); }), expected);
    BOOST_CHECK(lg::isfinite(law.mask(x == 1).log_prob_sum(x)).item<bool>());
  }
  // The gate is checked after the base, though its fault comes in an earlier tile.
  const dist::ZeroInflated gated(dist::Poisson(lg::where(at == 250, -1.0, 1.0)),
                                 lg::where(at == 3, 2.0, 0.5));
  CHECK_THROWS(DomainError, "got -1 at index [250]", gated.log_prob_sum(lg::ones(300)));
  CHECK_VALUES(dist::ZeroInflated(dist::Poisson(1.0), 0.5)
                   .validate_args(false)
                   .log_prob_sum(lg::where(at == 200, -1.0, 1.0)),
               {-inf});
}

BOOST_AUTO_TEST_CASE(with_no_room_for_the_data_a_failed_check_names_its_tile, CPU_ONLY) {
  const TileBytes small(10'000);
  const Tensor x = lg::where(lg::arange(50'000) == 40'000, -1.0, 1.0);
  const Headroom room(30'000);
  CHECK_THROWS(DomainError, "ZeroInflated, in rows [",
               dist::ZeroInflated(dist::Poisson(1.0), 0.5).log_prob_sum(x));
}

BOOST_AUTO_TEST_CASE(a_model_scores_its_sites_in_tiles, CPU_ONLY) {
  const Tensor y = lg::randn(rng, 20'000);
  const auto model = [&](lg::infer::Context& c) {
    const Tensor means = c.sample("means", dist::Normal(0.0, 1.0).expand(3).to_event(1));
    const auto rows = c.plate("data", y.size(0));
    c.observe("y", normal_mixture({lg::zeros(3), means, lg::ones(3)}), y);
  };
  const auto guide = [](lg::infer::Context& c) {
    c.sample("means", dist::Normal(c.param("centre", lg::zeros(3)), 0.5).to_event(1));
  };
  const auto step = [&](std::size_t tile_bytes) {
    const TileBytes chosen(tile_bytes);
    lg::Generator generator(3);
    lg::infer::SVI svi(model, guide, lg::optim::SGD(), {.compile = false});
    svi.step(generator);
    return svi.param("centre");
  };
  Tensor found;
  BOOST_CHECK_LE(peak_bytes_of([&] { found = step(50'000); }), 60'000);
  CHECK_AGREES(found, step(1'000'000'000), 1e-10);
}

// A draw that underflows is scored by its logarithm, which must be cut with it.
BOOST_AUTO_TEST_CASE(a_latent_site_keeps_its_logarithms_in_tiles) {
  const Tensor concentration = 0.001 + 0.001 * lg::rand(rng, {90, 3});
  const auto model = [&](lg::infer::Context& c) {
    c.sample("shares", dist::Dirichlet(concentration).to_event(1));
    c.sample("factor", dist::LKJCholesky(3, 0.01).expand(40).to_event(1));
    c.sample("sizes", dist::TransformedDistribution(dist::Gamma(concentration, 1.0),
                                                    dist::AffineTransform(concentration, 2.0))
                          .to_event(2));
  };
  const lg::infer::Trace trace = lg::infer::trace(rng, model);
  const TileBytes tiny(300);
  for (const lg::infer::Site& site : trace.sites())
    CHECK_AGREES(site.log_prob_sum(), lg::sum(site.log_prob()));
}

BOOST_AUTO_TEST_SUITE_END()
