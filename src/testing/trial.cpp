#include "testing/trial.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>

#include "core/layout.hpp"
#include "core/storage.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "leangrad/core/error.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/views.hpp"
#include "leangrad/random/generator.hpp"

namespace leangrad::detail {
namespace {

constexpr std::int64_t most_elements_tried = 24;

// The same elements in column-major order, with a gap after each.
Tensor scattered(const Tensor& x) {
  const Tensor buffer = leangrad::full(2 * x.numel() + 1, 1, {.dtype = x.dtype()});
  Strides strides;
  for (std::int64_t stride = 2; const std::int64_t size : x.shape()) {
    strides.push_back(std::exchange(stride, stride * std::max<std::int64_t>(size, 1)));
  }
  Tensor view = make_view(*Access::view(buffer), x.shape(), strides, 1);
  copy_into("check_rule", Argument::of(x), *Access::view(view));
  return view;
}

// Weights of both signs, away from zero, for each floating-point result.
Tensors cotangents_for(const Tensors& results) {
  Generator generator(1);
  Tensors cotangents;
  for (const Tensor& y : results) {
    const Tensor u = rand(generator, y.shape());
    cotangents.push_back(is_floating_point(y.dtype()) ? cast(u + 0.5 - 2.0 * (u < 0.5), y.dtype())
                                                      : Tensor());
  }
  return cotangents;
}

std::vector<std::int64_t> elements_to_try(std::int64_t numel) {
  if (numel <= most_elements_tried)
    return leangrad::arange(static_cast<double>(numel)).to_vector<std::int64_t>();
  Generator generator(2);
  auto positions = (rand(generator, most_elements_tried) * numel).to_vector<std::int64_t>();
  positions.front() = 0;
  positions.back() = numel - 1;
  return positions;
}

struct Estimate {
  double slope = 0;
  double rounding = 0;  // A bound on the part of it that is noise.
};

// Central differences of sum(cotangents * results), taken in f64 if the function allows.
class Differences {
 public:
  Differences(const Trial& trial, const Tensors& cotangents)
      : trial_(trial), is_single_(trial.rounds_to_f32) {
    for (const Tensor& w : cotangents)
      weights_.push_back(w.defined() ? w.to_vector() : std::vector<double>());
    for (Variable& variable : trial_.variables) {
      if (variable.elements.dtype() == f32) variable.elements = cast(variable.elements, f64);
    }
    try {
      for (const Tensor& y : trial_.function(trial_.arguments()))
        is_single_ = is_single_ || y.dtype() == f32;
    } catch (const TypeError&) {
      is_single_ = true;
      trial_ = trial;
    }
  }

  bool is_single() const { return is_single_; }

  // One step cannot suit every function, so this takes the first that agrees, or else the closest.
  Estimate nearest_to(double claimed, double allowed, std::size_t variable, std::int64_t position) {
    const std::vector<double> values = trial_.variables[variable].elements.to_vector();
    const double size = std::abs(values[position]);
    const double step = is_single_ ? 5e-3 : 1e-5;
    Estimate best{std::numeric_limits<double>::quiet_NaN(), 0};
    for (const double scale :
         {std::max(size, 1.0), size > 0 && size < 1 ? size : 0.1, size / 100}) {
      if (scale == 0) continue;
      const Estimate next = estimate(variable, values, position, step * scale);
      if (std::abs(next.slope - claimed) <= allowed + next.rounding) return next;
      if (!(std::abs(best.slope - claimed) <= std::abs(next.slope - claimed)) &&
          std::isfinite(next.slope))
        best = next;
    }
    return best;
  }

 private:
  Estimate estimate(std::size_t variable, std::vector<double> values, std::int64_t position,
                    double step) {
    const Tensor original = trial_.variables[variable].elements;
    const double centre = values[position];
    const auto results_at = [&](double value) {
      values[position] = value;
      std::vector<Variable> moved = trial_.variables;
      moved[variable].elements = tensor(values, original.shape(), {.dtype = original.dtype()});
      return trial_.function(Trial{{}, moved, {}}.arguments());
    };
    try {
      return slope_between(results_at(centre - step), results_at(centre + step), 2 * step);
    } catch (const DomainError&) {
      return {std::numeric_limits<double>::quiet_NaN(), 0};
    }
  }

  Estimate slope_between(const Tensors& before, const Tensors& after, double distance) const {
    const double epsilon =
        is_single_ ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
    Estimate total;
    for (std::size_t k = 0; k < weights_.size(); ++k) {
      const std::vector<double> low = before.at(k).to_vector();
      const std::vector<double> high = after.at(k).to_vector();
      for (std::size_t i = 0; i < weights_[k].size(); ++i) {
        if (low.at(i) == high.at(i) || (std::isnan(low[i]) && std::isnan(high[i]))) continue;
        total.slope += weights_[k][i] * (high[i] - low[i]) / distance;
        total.rounding += 4 * epsilon * std::abs(weights_[k][i] * high[i]) / distance;
      }
    }
    return total;
  }

  Trial trial_;
  std::vector<std::vector<double>> weights_;
  bool is_single_;
};

std::vector<bool> differentiable_in(const std::vector<Variable>& variables) {
  std::vector<bool> flags;
  flags.reserve(variables.size());
  for (const Variable& variable : variables) flags.push_back(variable.differentiable);
  return flags;
}

}  // namespace

Tensor Variable::laid_out() const {
  if (layout == Layout::strided) return scattered(elements);
  return expand(materialise("check_rule", *Access::view(elements)), shape);
}

Tensors Trial::arguments() const {
  Tensors list;
  for (const Variable& variable : variables) list.push_back(variable.laid_out());
  return list;
}

std::string Trial::compare(double tolerance) const {
  const Recorded recorded = record_and_scrub(function, arguments(), differentiable_in(variables));
  const Tensors cotangents = cotangents_for(recorded.results);
  const Tensors gradients = recorded.pullback(cotangents);
  Differences differences(*this, cotangents);
  const auto is_single = [](const Variable& variable) { return variable.elements.dtype() == f32; };
  if (std::ranges::any_of(variables, is_single)) tolerance = std::max(tolerance, 1e-3);

  std::ostringstream worst;
  double worst_error = 0;
  for (std::size_t v = 0, next_gradient = 0; v < variables.size(); ++v) {
    if (!variables[v].differentiable) continue;
    const Tensor& elements = variables[v].elements;
    const std::vector<double> claimed = ProjectTo(elements)(gradients[next_gradient++]).to_vector();
    // Terms that cancel leave an error of their own size, so a small entry is judged by the others.
    double floor = 1e-3;
    for (const double entry : claimed)
      floor = std::isfinite(entry) ? std::max(floor, std::abs(entry) / 100) : floor;

    for (const std::int64_t i : elements_to_try(elements.numel())) {
      const double allowed =
          std::isfinite(claimed[i]) ? tolerance * std::max(std::abs(claimed[i]), floor) : 0;
      const Estimate found = differences.nearest_to(claimed[i], allowed, v, i);
      const double error = std::abs(found.slope - claimed[i]);
      if (error <= allowed + found.rounding || error <= worst_error) continue;
      worst_error = std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
      worst.str("");
      worst.precision(10);
      worst << "the derivative of " << subject << " for " << variables[v].name
            << " is wrong. The worst element is " << index_of(i, elements.shape())
            << ", which holds " << elements.to_vector()[i] << ": the pullback gives " << claimed[i]
            << ", but finite differences give " << found.slope;
    }
  }
  return worst.str();
}

Trial Trial::next_order() const {
  const Tensors cotangents = cotangents_for(function(arguments()));
  Trial next{{}, variables, "the gradient of " + subject, Differences(*this, {}).is_single()};
  for (std::size_t k = 0; k < cotangents.size(); ++k) {
    const Tensor w = cotangents[k].defined() ? cotangents[k] : scalar(false);
    next.variables.push_back({"cotangent " + std::to_string(k), w, w.shape(),
                              Variable::Layout::contiguous, cotangents[k].defined()});
  }
  next.function = [f = function, watched = differentiable_in(variables)](const Tensors& all) {
    const auto first_cotangent = all.begin() + std::ssize(watched);
    const Recorded recorded = record_and_scrub(f, Tensors(all.begin(), first_cotangent), watched);
    Tensors seeds(first_cotangent, all.end());
    for (std::size_t k = 0; k < seeds.size(); ++k) {
      seeds[k] =
          seeds[k].dtype() == boolean ? Tensor() : cast(seeds[k], recorded.results.at(k).dtype());
    }
    return recorded.pullback(seeds);
  };
  return next;
}

}  // namespace leangrad::detail
