// Every rank runs one of these cases. See mpi_test.sh.
#include <memory>
#include <thread>

#include <leangrad/distributed/mpi.hpp>

#include "csv/table.hpp"
#include "posteriors/posteriors.hpp"
#include "support.hpp"

using In = const Tensor&;

BOOST_FIXTURE_TEST_SUITE(on_mpi, Fixture)

BOOST_AUTO_TEST_CASE(radon) {
  const auto ranks = lg::distributed::mpi();
  BOOST_REQUIRE_GT(ranks.size(), 1);
  const std::filesystem::path folder = std::getenv("LEANGRAD_POSTERIORS");
  const csv::Table table = csv::read(folder / "radon/data.csv");
  const auto shard = [&](const char* name) {
    return ranks.shard(lg::tensor(table.columns[table.find(name)]));
  };
  const auto likelihood = [county = (shard("county_idx") - 1).to(lg::i64),
                           uranium = shard("log_uppm"), floor = shard("floor_measure"),
                           y = shard("log_radon")](In alpha, In beta, In noise) {
    const Tensor mean = lg::index_select(alpha, 0, county) + beta[0] * uranium + beta[1] * floor;
    return dist::Normal(mean, noise).log_prob_sum(y);
  };
  const lg::infer::UnconstrainedModel sharded([&](lg::infer::Context& c) {
    const Tensor z = c.sample("z", dist::Normal(0.0, 1.0).expand(386));
    const Tensor beta = c.sample("beta", dist::Normal(0.0, 10.0).expand(2));
    const Tensor mu = c.sample("mu_alpha", dist::Normal(0.0, 10.0));
    const Tensor spread = c.sample("sigma_alpha", dist::HalfNormal(1.0));
    const Tensor noise = c.sample("sigma_y", dist::HalfNormal(1.0));
    c.factor("y", ranks.all_reduce_scalar(likelihood, mu + spread * z, beta, noise));
  });
  const lg::infer::UnconstrainedModel whole(posteriors::load(folder, "radon"));

  const Tensor u = 0.3 * lg::randn(rng, whole.size());
  const auto [value, grads] = lg::value_and_grad(sharded)(u);
  CHECK_AGREES(value, whole(u));
  CHECK_AGREES(grads[0], lg::grad(whole)(u));
  CHECK_AGREES(lg::hvp(sharded, u, u), lg::hvp(whole, u, u));
}

BOOST_AUTO_TEST_CASE(failures) {
  const auto ranks = lg::distributed::mpi();
  const bool is_last = ranks.rank() == ranks.size() - 1;
  const auto term = [&](In x) { return dist::Normal(0.0, is_last ? x : -x).log_prob(1.0); };
  CHECK_THROWS(DomainError, "scale must be positive",
               ranks.all_reduce_scalar(term, lg::scalar(-1)));
  CHECK_THROWS(FileError, "absent.npy", ranks.together([&] {
    if (is_last) lg::load_npy("absent.npy");
    ranks.all_reduce(lg::ones(2));
  }));
  CHECK_VALUES(ranks.all_reduce(lg::scalar(1.0)), {static_cast<double>(ranks.size())});

  // Where one rank rejects a proposal, all do, so their chains stay equal.
  const auto bounded = [&](In x) { return dist::Exponential(1.0).mask(is_last).log_prob(x); };
  const lg::infer::Draws draws =
      lg::infer::NUTS({.num_samples = 20, .warmup_steps = 20, .num_chains = 1})
          .run_density(
              rng, [&](In x) { return ranks.all_reduce_scalar(bounded, x); }, lg::scalar(1));
  BOOST_CHECK(!draws.rejections.empty());
  CHECK_AGREES(ranks.all_reduce(draws["x"]), ranks.size() * draws["x"]);

  if (!is_last) CHECK_THROWS(DistributedError, "has left", ranks.all_reduce(lg::ones(2)));
}

// One is destroyed after main, and one never. The launcher tells whether MPI ended.
BOOST_AUTO_TEST_CASE(lasting) {
  static std::unique_ptr<lg::distributed::Communicator> ranks;
  ranks = std::make_unique<lg::distributed::Communicator>(lg::distributed::mpi());
  CHECK_VALUES(ranks->all_reduce(lg::scalar(1.0)), {static_cast<double>(ranks->size())});
  static const auto* const immortal = new lg::distributed::Communicator(lg::distributed::mpi());
  CHECK_VALUES(immortal->all_reduce(lg::scalar(2.0)), {2.0 * ranks->size()});
}

BOOST_AUTO_TEST_CASE(threads) {
  const auto ranks = lg::distributed::mpi();
  std::thread([&] {
    CHECK_THROWS(DistributedError, "only the thread that started MPI", lg::distributed::mpi());
    CHECK_THROWS(DistributedError, "the thread that made it", ranks.all_reduce(lg::ones(2)));
    CHECK_THROWS(DistributedError, "the thread that made it", ranks.together([] {}));
  }).join();
  CHECK_VALUES(ranks.all_reduce(lg::scalar(1.0)), {static_cast<double>(ranks.size())});
}

BOOST_AUTO_TEST_SUITE_END()
