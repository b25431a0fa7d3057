#include "posteriors/posteriors.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "csv/table.hpp"

namespace posteriors {
namespace {

namespace lg = leangrad;
namespace dist = lg::distributions;
using lg::Tensor;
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

// Hands out the parameters in order, and adds up their priors and Jacobians.
class Parameters {
 public:
  explicit Parameters(Tensor u) : u_(std::move(u)) {}

  /// With a flat prior on the image of `transform`.
  Tensor flat(const dist::Transform& transform, const lg::Shape& shape = {}) {
    const Tensor x = next(shape);
    add(lg::sum(transform.log_abs_det_jacobian(x)));
    return transform(x);
  }

  Tensor from(const dist::Distribution& prior, const lg::Shape& shape = {}) {
    const Tensor x = next(shape);
    add(dist::unconstrained(prior).log_prob_sum(x));
    return dist::biject_to(prior.support())(x);
  }

  void add(const Tensor& term) { total_ = total_.defined() ? total_ + term : term; }
  Tensor plus(const Tensor& likelihood) const { return total_ + likelihood; }

 private:
  Tensor next(const lg::Shape& shape) {
    const std::int64_t first = used_;
    used_ += shape.empty() ? 1 : shape[0];
    return shape.empty() ? u_[first] : lg::slice(u_, 0, first, used_);
  }

  Tensor u_;
  Tensor total_;
  std::int64_t used_ = 0;
};

LogDensity eight_schools(Folder folder) {
  const Data data(folder / "data.csv");
  return [y = data["y"], sigma = data["sigma"]](const Tensor& u) {
    Parameters p(u);
    const Tensor z = p.from(dist::Normal(0.0, 1.0), y.shape());
    const Tensor mu = p.from(dist::Normal(0.0, 5.0));
    const Tensor tau = p.from(dist::HalfCauchy(5.0));
    return p.plus(dist::Normal(mu + tau * z, sigma).log_prob_sum(y));
  };
}

LogDensity gp_regr(Folder folder) {
  const Data data(folder / "data.csv");
  const Tensor x = data["x"];
  return [gaps = lg::square(lg::unsqueeze(x, 1) - x), identity = lg::eye(x.size(0)),
          y = data["y"]](const Tensor& u) {
    Parameters p(u);
    const Tensor rho = p.from(dist::Gamma(25.0, 4.0));
    const Tensor alpha = p.from(dist::HalfNormal(2.0));
    const Tensor sigma = p.from(dist::HalfNormal(1.0));
    const Tensor kernel = lg::square(alpha) * lg::exp(gaps * (-0.5 / lg::square(rho)));
    return p.plus(dist::MultivariateNormal(0.0, kernel + sigma * identity).log_prob(y));
  };
}

LogDensity garch11(Folder folder) {
  return [y = Data(folder / "data.csv")["y"]](const Tensor& u) {
    Parameters p(u);
    const Tensor mu = p.flat({});
    const Tensor alpha0 = p.flat(dist::ExpTransform());
    const Tensor alpha1 = p.flat(dist::SigmoidTransform());
    const Tensor beta1 = p.flat(dist::IntervalTransform(0.0, 1 - alpha1));
    std::vector<Tensor> variances = {lg::scalar(0.25)};
    for (const Tensor& shock :
         lg::unbind(alpha0 + alpha1 * lg::square(lg::slice(y, 0, 0, -1) - mu))) {
      variances.push_back(shock + beta1 * variances.back());
    }
    return p.plus(dist::Normal(mu, lg::sqrt(lg::stack(variances))).log_prob_sum(y));
  };
}

LogDensity hmm(Folder folder) {
  return [y = lg::unsqueeze(Data(folder / "data.csv")["y"], 1),
          centres = lg::tensor({3.0, 10.0})](const Tensor& u) {
    Parameters p(u);
    const Tensor from_first = p.flat(dist::StickBreakingTransform(), 1);
    const Tensor log_moves =
        lg::log(lg::stack({from_first, p.flat(dist::StickBreakingTransform(), 1)}));
    const Tensor mu = p.flat(dist::PositiveOrderedTransform(), 2);
    p.add(dist::Normal(centres, 1.0).log_prob_sum(mu));

    Tensor forward;  // For each state, the log-probability of the data so far and of being in it.
    for (const Tensor& emission : lg::unbind(dist::Normal(mu, 1.0).log_prob(y))) {
      forward = forward.defined()
                    ? lg::logaddexp(forward[0] + log_moves[0], forward[1] + log_moves[1]) + emission
                    : emission;
    }
    return p.plus(lg::logsumexp(forward));
  };
}

LogDensity diamonds(Folder folder) {
  const Data data(folder / "data.csv");
  const auto contrasts = [&](const std::string& factor) {
    return lg::index_select(Data(folder / (factor + ".csv")).matrix(), 0, data.rows(factor));
  };
  const Tensor x =
      lg::cat({data.matrix({"x1", "x2", "x3", "x4"}), contrasts("cut"), contrasts("color"),
               contrasts("clarity"), data.matrix({"x22", "x23", "x24"})},
              1);
  return [x = x - lg::mean(x, 0), y = data["y"]](const Tensor& u) {
    Parameters p(u);
    const Tensor b = p.from(dist::Normal(0.0, 1.0), x.size(1));
    const Tensor intercept = p.from(dist::StudentT(3.0, 8.0, 10.0));
    const Tensor sigma = p.from(dist::HalfStudentT(3.0, 10.0));
    return p.plus(dist::Normal(intercept + lg::matmul(x, b), sigma).log_prob_sum(y));
  };
}

LogDensity gauss_mix(Folder folder) {
  return [y = Data(folder / "data.csv")["y"]](const Tensor& u) {
    Parameters p(u);
    const Tensor mu = p.flat(dist::OrderedTransform(), 2);
    p.add(dist::Normal(0.0, 2.0).log_prob_sum(mu));
    const Tensor sigma = p.from(dist::HalfNormal(2.0), 2);
    const Tensor theta = p.from(dist::Beta(5.0, 5.0));
    return p.plus(dist::MixtureSameFamily(dist::Categorical(lg::stack({theta, 1 - theta})),
                                          dist::Normal(mu, sigma))
                      .log_prob_sum(y));
  };
}

LogDensity wells(Folder folder) {
  const Data data(folder / "data.csv");
  const Tensor d = (data["dist"] - lg::mean(data["dist"])) / 100;
  const Tensor a = data["arsenic"] - lg::mean(data["arsenic"]);
  return [x = lg::stack({lg::ones_like(d), d, a, d * a, data["assoc"], data["educ"] / 4}, 1),
          switched = data["switched"] > 0](const Tensor& u) {
    return dist::Bernoulli::from_logits(lg::matmul(x, u)).log_prob_sum(switched);
  };
}

LogDensity radon(Folder folder) {
  const Data data(folder / "data.csv");
  const Tensor county = data.rows("county_idx");
  return [county, counties = lg::amax(county).item<int>() + 1, uranium = data["log_uppm"],
          floor = data["floor_measure"], y = data["log_radon"]](const Tensor& u) {
    Parameters p(u);
    const Tensor z = p.from(dist::Normal(0.0, 1.0), counties);
    const Tensor beta = p.from(dist::Normal(0.0, 10.0), 2);
    const Tensor mu = p.from(dist::Normal(0.0, 10.0));
    const Tensor sigma = p.from(dist::HalfNormal(1.0), 2);
    const Tensor level = lg::index_select(mu + sigma[0] * z, 0, county);
    return p.plus(
        dist::Normal(level + beta[0] * uranium + beta[1] * floor, sigma[1]).log_prob_sum(y));
  };
}

}  // namespace

LogDensity load(const std::filesystem::path& root, std::string_view name) {
  constexpr std::array models = {eight_schools, gp_regr,   garch11, hmm,
                                 diamonds,      gauss_mix, wells,   radon};
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("there is no model " + std::string(name));
  return models.at(found - names.begin())(root / name);
}

}  // namespace posteriors
