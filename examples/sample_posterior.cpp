// Runs NUTS on one of the eight posteriors, and compares its moments with the reference.
#include <iostream>
#include <string>

#include "posteriors/posteriors.hpp"
#include "posteriors/reference.hpp"

namespace lg = leangrad;

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 3 || arguments.size() > 4 ||
      (arguments[2] != "diag_e" && arguments[2] != "dense_e")) {
    std::cerr << "usage: sample_posterior FOLDER MODEL (diag_e | dense_e) [OUT.csv]\n";
    return 2;
  }
  const std::string& folder = arguments[0];
  const std::string& name = arguments[1];

  lg::Generator rng(1);
  const lg::infer::NUTS nuts({.full_mass = arguments[2] == "dense_e"});
  const lg::infer::Draws draws = nuts.run(rng, posteriors::load(folder, name));
  if (arguments.size() == 4) draws.save_csv(arguments[3]);

  const auto [of_means, of_deviations] = posteriors::worst_errors(folder, name, draws);
  std::cout << draws.summary() << "the worst mean and sd, in Monte Carlo errors: " << of_means
            << ' ' << of_deviations << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
