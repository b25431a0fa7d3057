// Logistic regression of one column of a CSV file on the others, plus an intercept.
//
//   logistic_regression [FILE.csv --response COLUMN] [--device cpu|cuda|cuda:N]
#include <cstdio>
#include <exception>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include <leangrad/leangrad.hpp>

#include "regression/data.hpp"
#include "regression/report.hpp"

namespace lg = leangrad;
namespace dist = lg::distributions;

namespace {

void fit(RegressionData data) {
  // Nothing after these lines depends on the device.
  const lg::DeviceScope scope(data.device);
  data.predictors = data.predictors.to(data.device);
  data.response = data.response.to(data.device);

  // A missing response is NaN. The mask keeps it out of the value and of every derivative.
  const lg::Tensor observed = data.response == data.response;

  // Centred and scaled predictors make the problem round, whatever their units.
  const auto mean = [&](const lg::Tensor& x) {
    return lg::sum(lg::where(lg::unsqueeze(observed, 1), x, 0), 0) / lg::sum(observed);
  };
  const lg::Tensor centre = mean(data.predictors);
  const lg::Tensor offsets = data.predictors - centre;
  const lg::Tensor spread = mean(lg::abs(offsets));
  const lg::Tensor design = lg::cat({lg::ones({offsets.size(0), 1}), offsets / spread}, 1);

  const auto loss = [&](const lg::Tensor& weights) {
    const lg::Tensor logits = lg::matmul(design, weights);
    return -dist::Bernoulli::from_logits(logits).mask(observed).log_prob_sum(data.response);
  };
  const lg::optim::Minimum near = lg::optim::LBFGS().minimize(loss, lg::zeros(design.size(1)));
  const auto [best, covariance] = settle(loss, near.x);

  // The coefficients are linear in the weights, so the Jacobian carries the covariance over.
  const auto in_file_units = [&](const lg::Tensor& weights) {
    const auto parts = lg::chunk(weights, {1, spread.numel()});
    const lg::Tensor slopes = parts[1] / spread;
    return lg::cat({parts[0] - lg::sum(slopes * centre), slopes});
  };
  const lg::Tensor jacobian = lg::jacobian(in_file_units)(best);
  const lg::Tensor coefficients = in_file_units(best);
  const lg::Tensor errors = lg::sqrt(lg::sum(lg::matmul(jacobian, covariance) * jacobian, 1));

  std::printf("Converged in %d iterations, to a log-likelihood of %.6f.\n\n", near.iterations,
              -loss(best).item());
  print_estimates(data.names, coefficients, errors);

  lg::Tape tape;
  const lg::Tensor recorded = loss(tape.watch(best));
  std::cout << "\nInstruction set: " << lg::instruction_set()
            << ". Threads: " << lg::get_num_threads() << ".\n\nThe tape of one gradient:\n"
            << tape.memory();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (const std::optional<RegressionData> data = load_data(arguments)) fit(*data);
    return 0;
  } catch (const std::exception& error) {
    std::cout.flush();
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
