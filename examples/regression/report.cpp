#include "regression/report.hpp"

#include <algorithm>
#include <cstdio>
#include <sstream>
#include <stdexcept>

#include <Eigen/Cholesky>
#include <leangrad/core/creation.hpp>

namespace lg = leangrad;

lg::Tensor covariance_at(const lg::optim::Minimum& best, const lg::Tensor& hessian) {
  const Eigen::Index n = hessian.size(0);
  const Eigen::LLT<Eigen::MatrixXd> factor(Eigen::MatrixXd::Map(hessian.to_vector().data(), n, n));
  const Eigen::MatrixXd covariance = factor.solve(Eigen::MatrixXd::Identity(n, n));

  // Where the classes are separated the gradient fades too, but a Newton step stays long.
  const Eigen::VectorXd step =
      covariance * Eigen::VectorXd::Map(best.gradient.to_vector().data(), n);
  const bool is_minimum =
      factor.info() == Eigen::Success && step.norm() < 1e-6 && covariance.trace() < 1e12;
  if (!is_minimum) {
    std::ostringstream message;
    message << "the fit did not converge: after " << best.iterations << " iterations ";
    if (!best.converged()) message << "the optimiser " << best.status << ", and ";
    message << "the coefficients had not settled. If the predictors separate the 0s from the 1s, "
               "or only one of those occurs, there is no finite estimate.";
    throw std::runtime_error(message.str());
  }
  return lg::tensor(std::span(covariance.data(), static_cast<std::size_t>(covariance.size())),
                    {n, n});
}

void print_estimates(const std::vector<std::string>& predictors, const lg::Tensor& coefficients,
                     const lg::Tensor& errors) {
  std::vector<std::string> names = {"intercept"};
  names.insert(names.end(), predictors.begin(), predictors.end());
  const auto width = static_cast<int>(std::ranges::max(names, {}, &std::string::size).size());
  const std::vector<double> estimates = coefficients.to_vector();
  const std::vector<double> deviations = errors.to_vector();

  std::printf("%-*s  %14s  %14s\n", width, "", "coefficient", "standard error");
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::printf("%-*s  %#14.6g  %#14.6g\n", width, names[i].c_str(), estimates[i], deviations[i]);
  }
}
