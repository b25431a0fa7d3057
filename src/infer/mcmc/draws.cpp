#include "leangrad/infer/draws.hpp"

#include "core/layout.hpp"
#include "infer/model/run.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::infer {

using namespace detail;

Tensor Draws::operator[](std::string_view name) const {
  const auto found = samples.find(name);
  if (found == samples.end()) fail<ModelError>(site_label(name), "it has no draws");
  return found->second;
}

Samples Draws::merged() const {
  Samples all;
  for (const auto& [name, draws] : samples) {
    const std::int64_t count = draws.size(0) * draws.size(1);
    all[name] =
        reshape(draws, joined("merged", count, axes_between(draws.shape(), 2, draws.dim())));
  }
  return all;
}

std::int64_t Draws::divergences() const {
  const auto flags = stats.find("divergent");
  return flags == stats.end() ? 0 : sum(flags->second).item<std::int64_t>();
}

Summary Draws::summary() const {
  return {infer::summary(samples).rows, divergences(), rejections, why_not_compiled};
}

}  // namespace leangrad::infer
