#include "posteriors/reference.hpp"

#include <cmath>
#include <fstream>
#include <string>

#include <nlohmann/json.hpp>

namespace posteriors {

namespace lg = leangrad;

WorstErrors worst_errors(const std::filesystem::path& root, std::string_view name,
                         const lg::infer::Draws& draws) {
  const auto posterior =
      nlohmann::json::parse(std::ifstream(root / name / "expected.json")).at("posterior");
  // A reference without draws is exact.
  const double reference_size = posterior.value("draws", HUGE_VAL);
  WorstErrors worst;
  const auto note = [](double& largest, double gap, double error) {
    if (!(std::abs(gap) / error <= largest)) largest = std::abs(gap) / error;
  };
  for (const auto& expected : posterior.at("parameters")) {
    const auto label = expected.at("name").get<std::string>();
    const std::size_t bracket = label.find('[');
    lg::Tensor x = draws[label.substr(0, bracket)];
    if (bracket != std::string::npos)
      x = lg::select(x, 2, std::stoi(label.substr(bracket + 1)) - 1);
    const lg::infer::Summary table = lg::infer::summary(
        {{"gap", x - expected.at("mean").get<double>()}, {"square", lg::square(x - lg::mean(x))}});
    const auto error_of = [&](const lg::infer::Summary::Row& row) {
      return std::hypot(row.mcse_mean, row.sd / std::sqrt(reference_size));
    };
    note(worst.of_means, table["gap"].mean, error_of(table["gap"]));
    const double sd = table["gap"].sd;
    note(worst.of_deviations, sd - expected.at("sd").get<double>(),
         error_of(table["square"]) / (2 * sd));
  }
  return worst;
}

}  // namespace posteriors
