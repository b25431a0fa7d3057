// Solves the nonlinear regressions of NIST's Statistical Reference Datasets with Ceres, from both
// starting points, and counts the certified digits reached with leangrad's Jacobians and with its
// own. Usage: nist FOLDER, which holds the files from
// https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <limits>
#include <memory>
#include <numbers>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <ceres/dynamic_autodiff_cost_function.h>
#include <ceres/problem.h>
#include <ceres/solver.h>
#include <glog/logging.h>

#include "cost_function.hpp"

namespace {

using std::numbers::pi;

constexpr double certified_digits = 11;

/// An observation: the response, then the predictors.
using Row = std::array<double, 3>;

template <class T>
struct Model {
  const char* name;
  std::size_t parameters;
  T (*predict)(const T* b, double x, double x2);
};

template <class T>
T wave(const T& period, const T& a, const T& b, double x) {
  return a * cos(2 * pi * x / period) + b * sin(2 * pi * x / period);
}

template <class T>
T bump(const T* b, double x) {
  return b[0] * exp(-(x - b[1]) * (x - b[1]) / (b[2] * b[2]));
}

template <class T>
const std::array<Model<T>, 27>& models() {
#define MODEL(...) [](const T* b, double x, [[maybe_unused]] double x2) -> T { return __VA_ARGS__; }
  constexpr auto saturation = MODEL(b[0] * (1.0 - exp(-b[1] * x)));
  constexpr auto chwirut = MODEL(exp(-b[0] * x) / (b[1] + b[2] * x));
  constexpr auto gauss = MODEL(b[0] * exp(-b[1] * x) + bump(b + 2, x) + bump(b + 5, x));
  constexpr auto lanczos =
      MODEL(b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x));
  constexpr auto cubics = MODEL((b[0] + x * (b[1] + x * (b[2] + x * b[3]))) /
                                (1.0 + x * (b[4] + x * (b[5] + x * b[6]))));
  static const std::array<Model<T>, 27> all = {{
      {"Bennett5", 3, MODEL(b[0] * pow(b[1] + x, -1.0 / b[2]))},
      {"BoxBOD", 2, saturation},
      {"Chwirut1", 3, chwirut},
      {"Chwirut2", 3, chwirut},
      {"DanWood", 2, MODEL(b[0] * pow(x, b[1]))},
      {"ENSO", 9,
       MODEL(b[0] + wave(T(12), b[1], b[2], x) + wave(b[3], b[4], b[5], x) +
             wave(b[6], b[7], b[8], x))},
      {"Eckerle4", 3, MODEL(b[0] / b[1] * exp(-0.5 * pow((x - b[2]) / b[1], 2.0)))},
      {"Gauss1", 8, gauss},
      {"Gauss2", 8, gauss},
      {"Gauss3", 8, gauss},
      {"Hahn1", 7, cubics},
      {"Kirby2", 5, MODEL((b[0] + x * (b[1] + x * b[2])) / (1.0 + x * (b[3] + x * b[4])))},
      {"Lanczos1", 6, lanczos},
      {"Lanczos2", 6, lanczos},
      {"Lanczos3", 6, lanczos},
      {"MGH09", 4, MODEL(b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]))},
      {"MGH10", 3, MODEL(b[0] * exp(b[1] / (x + b[2])))},
      {"MGH17", 5, MODEL(b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]))},
      {"Misra1a", 2, saturation},
      {"Misra1b", 2, MODEL(b[0] * (1.0 - pow(1.0 + b[1] * x / 2.0, -2.0)))},
      {"Misra1c", 2, MODEL(b[0] * (1.0 - 1.0 / sqrt(1.0 + 2.0 * b[1] * x)))},
      {"Misra1d", 2, MODEL(b[0] * b[1] * x / (1.0 + b[1] * x))},
      {"Nelson", 3, MODEL(b[0] - b[1] * x * exp(-b[2] * x2))},
      {"Rat42", 3, MODEL(b[0] / (1.0 + exp(b[1] - b[2] * x)))},
      {"Rat43", 4, MODEL(b[0] / pow(1.0 + exp(b[1] - b[2] * x), 1.0 / b[3]))},
      {"Roszman1", 4, MODEL(b[0] - b[1] * x - atan(b[2] / (x - b[3])) / pi)},
      {"Thurber", 7, cubics},
  }};
#undef MODEL
  return all;
}

struct Regression {
  std::size_t model;
  std::array<std::vector<double>, 2> starts = {};
  std::vector<double> certified = {};
  std::vector<Row> rows = {};

  template <class T>
  bool operator()(const T* const* blocks, T* residuals) const {
    for (const auto& [y, x, x2] : rows)
      *residuals++ = models<T>()[model].predict(blocks[0], x, x2) - y;
    return true;
  }
};

// The format fixes the lines on which the parameters and the data start.
Regression read(const std::string& folder, std::size_t model) {
  const std::string name = models<double>()[model].name;
  const std::size_t parameters = models<double>()[model].parameters;
  const std::string path = folder + "/" + name + ".dat";
  std::ifstream file(path);
  Regression problem{model};
  std::size_t number = 0;
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    if (++number >= 41 && number < 41 + parameters) {
      fields.ignore(80, '=') >> problem.starts[0].emplace_back() >>
          problem.starts[1].emplace_back() >> problem.certified.emplace_back();
    } else if (number >= 61 && !(fields >> std::ws).eof()) {
      Row& row = problem.rows.emplace_back();
      fields >> row[0] >> row[1];
      if (name == "Nelson" && fields >> row[2]) row[0] = std::log(row[0]);
    } else {
      continue;
    }
    if (!fields)
      throw std::runtime_error(path + ": too few numbers on line " + std::to_string(number));
  }
  if (problem.rows.empty()) throw std::runtime_error(path + ": cannot read any data");
  return problem;
}

// The digits of the worst parameter.
double digits_reached(const Regression& regression, int start,
                      std::unique_ptr<ceres::DynamicCostFunction> cost) {
  std::vector<double> b = regression.starts[start];
  cost->AddParameterBlock(static_cast<int>(b.size()));
  cost->SetNumResiduals(static_cast<int>(regression.rows.size()));
  ceres::Problem problem;
  problem.AddResidualBlock(cost.release(), nullptr, b.data());

  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_QR;
  options.max_num_iterations = 10'000;
  options.function_tolerance = options.gradient_tolerance = options.parameter_tolerance =
      std::numeric_limits<double>::epsilon();
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);

  double digits = certified_digits;
  for (std::size_t i = 0; i < b.size(); ++i) {
    const double error = std::abs(b[i] / regression.certified[i] - 1);
    digits = error < 1 ? std::min(digits, -std::log10(error)) : 0;
  }
  return digits;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("give the folder of NIST's .dat files");
  FLAGS_minloglevel = google::GLOG_ERROR;  // Ceres warns of each trial step that overflows.
  std::printf("problem  start leangrad Ceres\n");
  for (std::size_t model = 0; model < models<double>().size(); ++model) {
    const Regression regression = read(argv[1], model);
    for (const int start : {0, 1}) {
      auto ours = std::make_unique<LeangradCostFunction<Regression>>(regression);
      auto theirs = std::make_unique<ceres::DynamicAutoDiffCostFunction<Regression>>(
          new Regression(regression));
      std::printf("%-8s %5d %8.2f %5.2f\n", models<double>()[model].name, start + 1,
                  digits_reached(regression, start, std::move(ours)),
                  digits_reached(regression, start, std::move(theirs)));
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "nist: %s\n", error.what());
  return 1;
}
