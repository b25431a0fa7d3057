// The eight posteriors, compiled and not, on the data in $LEANGRAD_POSTERIORS.
#include <cstdlib>
#include <fstream>
#include <string>

#include <nlohmann/json.hpp>

#include "measure.hpp"
#include "posteriors/posteriors.hpp"

namespace {

void posterior(benchmark::State& state, const char* name, bool is_compiled) {
  const char* root = std::getenv("LEANGRAD_POSTERIORS");
  if (root == nullptr)
    return state.SkipWithError("LEANGRAD_POSTERIORS must name the data's folder");
  const auto expected =
      nlohmann::json::parse(std::ifstream(std::filesystem::path(root) / name / "expected.json"));
  const lg::Tensor u = lg::tensor(expected.at("points").at(1).at("u").get<std::vector<double>>());
  const lg::infer::UnconstrainedModel model(posteriors::load(root, name));
  if (!is_compiled) return measure(state, model, u);

  const auto fast = lg::compile(lg::value_and_grad(model));
  state.counters["kernels"] = static_cast<double>(fast.plan(u).kernels.size());
  lg::set_num_threads(benchmark_threads());
  fast(u);
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(fast(u));
    if (is_on_gpu) lg::synchronize(lg::default_device());
  }
  report_answer(state, fast(u));
}

const bool is_registered = [] {
  for (const char* name : posteriors::names) {
    benchmark::RegisterBenchmark(name, posterior, name, true);
    benchmark::RegisterBenchmark((std::string(name) + "_eager").c_str(), posterior, name, false);
  }
  return true;
}();

}  // namespace
