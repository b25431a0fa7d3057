#include "posteriors/posteriors.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "csv/table.hpp"

namespace posteriors {
namespace {

namespace lg = leangrad;
namespace dist = lg::distributions;
namespace sets = dist::constraints;
using lg::Tensor;
using lg::infer::Context;
using Flat = dist::ImproperUniform;
using Folder = const std::filesystem::path&;

class Data {
 public:
  explicit Data(const std::filesystem::path& file) : table_(csv::read(file)) {}

  Tensor operator[](std::string_view name) const {
    return lg::tensor(table_.columns[table_.find(name)]);
  }
  /// A column of row numbers, which count from 1.
  Tensor rows(std::string_view name) const { return ((*this)[name] - 1).to(lg::i64); }
  Tensor matrix(const std::vector<std::string>& names) const {
    std::vector<Tensor> columns;
    columns.reserve(names.size());
    for (const std::string& name : names) columns.push_back((*this)[name]);
    return lg::stack(columns, 1);
  }
  Tensor matrix() const { return matrix(table_.names); }

 private:
  csv::Table table_;
};

Model eight_schools(Folder folder) {
  const Data data(folder / "data.csv");
  return [y = data["y"], sigma = data["sigma"]](Context& c) {
    const Tensor z = c.sample("z", dist::Normal(0.0, 1.0).expand(y.shape()));
    const Tensor mu = c.sample("mu", dist::Normal(0.0, 5.0));
    const Tensor tau = c.sample("tau", dist::HalfCauchy(5.0));
    c.observe("y", dist::Normal(c.deterministic("theta", mu + tau * z), sigma), y);
  };
}

Model gp_regr(Folder folder) {
  const Data data(folder / "data.csv");
  const Tensor x = data["x"];
  return [gaps = lg::square(lg::unsqueeze(x, 1) - x), identity = lg::eye(x.size(0)),
          y = data["y"]](Context& c) {
    const Tensor rho = c.sample("rho", dist::Gamma(25.0, 4.0));
    const Tensor alpha = c.sample("alpha", dist::HalfNormal(2.0));
    const Tensor sigma = c.sample("sigma", dist::HalfNormal(1.0));
    const Tensor kernel = lg::square(alpha) * lg::exp(gaps * (-0.5 / lg::square(rho)));
    c.observe("y", dist::MultivariateNormal(0.0, kernel + sigma * identity), y);
  };
}

Model garch11(Folder folder) {
  return [y = Data(folder / "data.csv")["y"]](Context& c) {
    const Tensor mu = c.sample("mu", Flat(sets::real));
    const Tensor alpha0 = c.sample("alpha0", Flat(sets::positive));
    const Tensor alpha1 = c.sample("alpha1", Flat(sets::unit_interval));
    const Tensor beta1 = c.sample("beta1", Flat(sets::interval(0.0, 1 - alpha1)));
    std::vector<Tensor> variances = {lg::scalar(0.25)};
    for (const Tensor& shock :
         lg::unbind(alpha0 + alpha1 * lg::square(lg::slice(y, 0, 0, -1) - mu))) {
      variances.push_back(shock + beta1 * variances.back());
    }
    c.observe("y", dist::Normal(mu, lg::sqrt(lg::stack(variances))), y);
  };
}

Model hmm(Folder folder) {
  return [y = lg::unsqueeze(Data(folder / "data.csv")["y"], 1),
          centres = lg::tensor({3.0, 10.0})](Context& c) {
    const Tensor from_first = c.sample("theta1", Flat(sets::simplex, {}, 2));
    const Tensor from_second = c.sample("theta2", Flat(sets::simplex, {}, 2));
    const Tensor mu = c.sample("mu", Flat(sets::positive_ordered_vector, {}, 2));
    c.factor("mu_prior", dist::Normal(centres, 1.0).log_prob_sum(mu));

    const Tensor log_moves = lg::log(lg::stack({from_first, from_second}));
    Tensor forward;  // For each state, the log-probability of the data so far and of being in it.
    for (const Tensor& emission : lg::unbind(dist::Normal(mu, 1.0).log_prob(y))) {
      forward = forward.defined()
                    ? lg::logaddexp(forward[0] + log_moves[0], forward[1] + log_moves[1]) + emission
                    : emission;
    }
    c.factor("y", lg::logsumexp(forward));
  };
}

Model diamonds(Folder folder) {
  const Data data(folder / "data.csv");
  const auto contrasts = [&](const std::string& factor) {
    return lg::index_select(Data(folder / (factor + ".csv")).matrix(), 0, data.rows(factor));
  };
  const Tensor x =
      lg::cat({data.matrix({"x1", "x2", "x3", "x4"}), contrasts("cut"), contrasts("color"),
               contrasts("clarity"), data.matrix({"x22", "x23", "x24"})},
              1);
  return [x = x - lg::mean(x, 0), y = data["y"]](Context& c) {
    const Tensor b = c.sample("b", dist::Normal(0.0, 1.0).expand(x.size(1)));
    const Tensor intercept = c.sample("Intercept", dist::StudentT(3.0, 8.0, 10.0));
    const Tensor sigma = c.sample("sigma", dist::HalfStudentT(3.0, 10.0));
    c.observe("y", dist::Normal(intercept + lg::matmul(x, b), sigma), y);
  };
}

Model gauss_mix(Folder folder) {
  return [y = Data(folder / "data.csv")["y"]](Context& c) {
    const Tensor mu = c.sample("mu", Flat(sets::ordered_vector, {}, 2));
    c.factor("mu_prior", dist::Normal(0.0, 2.0).log_prob_sum(mu));
    const Tensor sigma = c.sample("sigma", dist::HalfNormal(2.0).expand(2));
    const Tensor theta = c.sample("theta", dist::Beta(5.0, 5.0));
    const dist::Categorical choice(lg::stack({theta, 1 - theta}));
    c.observe("y", dist::MixtureSameFamily(choice, dist::Normal(mu, sigma)), y);
  };
}

Model wells(Folder folder) {
  const Data data(folder / "data.csv");
  const Tensor d = (data["dist"] - lg::mean(data["dist"])) / 100;
  const Tensor a = data["arsenic"] - lg::mean(data["arsenic"]);
  return [x = lg::stack({d, a, d * a, data["assoc"], data["educ"] / 4}, 1),
          switched = data["switched"] > 0](Context& c) {
    const Tensor alpha = c.sample("alpha", Flat(sets::real));
    const Tensor beta = c.sample("beta", Flat(sets::real, x.size(1)));
    c.observe("switched", dist::Bernoulli::from_logits(alpha + lg::matmul(x, beta)), switched);
  };
}

Model radon(Folder folder) {
  const Data data(folder / "data.csv");
  const Tensor county = data.rows("county_idx");
  return [county, counties = lg::amax(county).item<int>() + 1, uranium = data["log_uppm"],
          floor = data["floor_measure"], y = data["log_radon"]](Context& c) {
    const Tensor z = c.sample("z", dist::Normal(0.0, 1.0).expand(counties));
    const Tensor beta = c.sample("beta", dist::Normal(0.0, 10.0).expand(2));
    const Tensor mu = c.sample("mu_alpha", dist::Normal(0.0, 10.0));
    const Tensor spread = c.sample("sigma_alpha", dist::HalfNormal(1.0));
    const Tensor noise = c.sample("sigma_y", dist::HalfNormal(1.0));
    const Tensor level = lg::index_select(c.deterministic("alpha", mu + spread * z), 0, county);
    c.observe("y", dist::Normal(level + beta[0] * uranium + beta[1] * floor, noise), y);
  };
}

}  // namespace

Model load(const std::filesystem::path& root, std::string_view name) {
  constexpr std::array models = {eight_schools, gp_regr,   garch11, hmm,
                                 diamonds,      gauss_mix, wells,   radon};
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("there is no model " + std::string(name));
  return models.at(found - names.begin())(root / name);
}

}  // namespace posteriors
