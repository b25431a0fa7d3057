// The eight posteriors as stanc compiles them, without constant terms. peer_builds.py writes
// the models' header, and beside it the data of each with the point `u`. Usage:
// stan_posteriors_peer MODEL...
#include <fstream>
#include <string>
#include <vector>

#define USING_R  // It leaves out the entry points that each model would define.
#include <stan/io/json/json_data.hpp>
#include <stan_models.hpp>

#include "harness.h"

namespace {

template <class Model>
void measure(const std::string& name, int /*size*/) {
  std::ifstream file(DATA_FOLDER "/" + name + ".json");
  stan::json::json_data data(file);
  const Model model(data);
  const std::vector<double> point = data.vals_r("u");
  const Eigen::VectorXd u = Eigen::Map<const Eigen::VectorXd>(point.data(), point.size());
  Eigen::VectorXd gradient;
  double value = 0;
  const double seconds = harness::seconds_per_call([&] {
    stan::math::gradient([&](auto x) { return model.template log_prob<true, true>(x); }, u, value,
                         gradient);
  });
  harness::report(name, "Stan", "stanc --O1", seconds, value, gradient.sum());
}

}  // namespace

#define MODEL(name) \
  { #name, measure < name##_model_namespace::name##_model> }

int main(int argc, char** argv) {
  return harness::main(argc, argv,
                       {MODEL(eight_schools), MODEL(gp_regr), MODEL(garch11), MODEL(hmm),
                        MODEL(diamonds), MODEL(gauss_mix), MODEL(wells), MODEL(radon)});
}
