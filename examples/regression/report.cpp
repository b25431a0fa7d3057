#include "regression/report.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include <Eigen/Cholesky>
#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

Estimate settle(const std::function<lg::Tensor(const lg::Tensor&)>& loss, lg::Tensor weights) {
  const Eigen::Index n = weights.numel();
  for (int iteration = 0; iteration < 100; ++iteration) {
    const Eigen::LLT<Eigen::MatrixXd> factor(
        Eigen::MatrixXd::Map(lg::hessian(loss)(weights).to_vector().data(), n, n));
    if (factor.info() != Eigen::Success || !(factor.rcond() > 1e-15)) break;
    const Eigen::MatrixXd inverse = factor.solve(Eigen::MatrixXd::Identity(n, n));
    const lg::Tensor covariance =
        lg::tensor(std::span(inverse.data(), static_cast<std::size_t>(inverse.size())), {n, n});

    const auto [value, gradients] = lg::value_and_grad(loss)(weights);
    lg::Tensor step = lg::matmul(covariance, gradients[0]);
    const double length = lg::norm(step).item();
    if (!std::isfinite(length)) break;
    if (length <= 1e-9 * (1 + lg::norm(weights).item())) return {weights - step, covariance};
    while (loss(weights - step).item() > value.item() * (1 + 1e-10)) step /= 2;
    weights -= step;
  }
  throw std::runtime_error(
      "the fit did not converge. If the predictors separate the 0s from the 1s, or only one of "
      "those "
      "occurs, there is no finite estimate. Nearly collinear predictors can also cause this.");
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
