#include "testing/probes.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <exception>
#include <functional>

#include "autodiff/rules/linear.hpp"
#include "core/text.hpp"
#include "leangrad/core/error.hpp"
#include "leangrad/ops/operators.hpp"

namespace leangrad::detail {
namespace {

using Numbers = std::vector<std::vector<double>>;

// Any that is undefined stays so.
Tensors each_of(Tensors tensors, const std::function<Tensor(const Tensor&)>& f) {
  for (Tensor& x : tensors) x = x.defined() ? f(x) : x;
  return tensors;
}

Numbers numbers_in(const Tensors& tensors) {
  Numbers numbers;
  for (const Tensor& x : tensors) numbers.push_back(x.to_vector());
  return numbers;
}

double largest_finite(const std::vector<double>& values) {
  double largest = 0;
  for (const double x : values)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return largest;
}

// Whether `actual` is `factor` times `expected`, wherever that is finite. A small factor does not
// tighten the bound, since a pullback may solve to an absolute tolerance.
bool is_multiple(const Numbers& actual, const Numbers& expected, double factor, double tolerance,
                 double least_size = 0) {
  const auto agrees = [&](const std::vector<double>& found, const std::vector<double>& wanted) {
    const double allowed =
        tolerance * std::max(largest_finite(wanted), least_size) * std::max(std::abs(factor), 1.0);
    return std::ranges::equal(found, wanted, [&](double a, double b) {
      return !std::isfinite(b) || std::abs(a - factor * b) <= allowed;
    });
  };
  return std::ranges::equal(actual, expected, agrees);
}

class LinearityTest {
 public:
  LinearityTest(const Pullback& pullback, double tolerance)
      : pullback_(pullback), tolerance_(tolerance) {}

  /// The gradients for the `parts` must add up to `factor` times `expected`.
  void expect(const std::vector<Suspect>& parts, const Numbers& expected, double factor = 1) {
    if (!holds(parts, expected, factor))
      suspects.insert(suspects.end(), parts.begin(), parts.end());
  }

  /// The same for cotangents so large that a right pullback may overflow, or fail to converge.
  void expect_if_finite(const Suspect& large, const Numbers& expected, double factor) try {
    const Numbers found = numbers_in(pullback_(large.cotangents));
    const auto is_finite = [](const std::vector<double>& values) {
      return std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
    };
    if (std::ranges::all_of(found, is_finite) && !is_multiple(found, expected, factor, tolerance_))
      suspects.push_back(large);
  } catch (const std::exception&) {
    return;  // A refusal is no wrong number.
  }

  std::vector<Suspect> suspects;

 private:
  bool holds(const std::vector<Suspect>& parts, const Numbers& expected, double factor) const try {
    Numbers total = numbers_in(pullback_(parts[0].cotangents));
    for (std::size_t k = 1; k < parts.size(); ++k) {
      const Numbers term = numbers_in(pullback_(parts[k].cotangents));
      for (std::size_t v = 0; v < total.size(); ++v) {
        std::ranges::transform(total[v], term[v], total[v].begin(), std::plus());
      }
    }
    return is_multiple(total, expected, factor, tolerance_);
  } catch (const Error&) {
    return false;
  }

  const Pullback& pullback_;
  double tolerance_;
};

}  // namespace

std::vector<Suspect> nonlinear_cotangents(const Pullback& pullback, const Tensors& weights,
                                          const Tensors& gradients, double tolerance) {
  const Numbers expected = numbers_in(gradients);
  const auto suspect = [&](std::string description, const std::function<Tensor(const Tensor&)>& f) {
    return Suspect{std::move(description), each_of(weights, f)};
  };
  LinearityTest test(pullback, tolerance);
  const auto times = [&](double factor) {
    return suspect(text_of("the cotangents times ", factor),
                   [&](const Tensor& w) { return factor * w; });
  };
  for (const double factor : {-1.0, 0x1p-12, 0.0}) test.expect({times(factor)}, expected, factor);
  for (const double factor : {0x1p12, 0x1p40, -0x1p40}) {
    test.expect_if_finite(times(factor), expected, factor);
  }

  // A sum gives a cotangent that is broadcast, and a transpose one that is strided.
  test.expect(
      {suspect("broadcast cotangents", [](const Tensor& w) { return filled(ProjectTo(w), 1); }),
       suspect("the cotangents less 1", [](const Tensor& w) { return w - 1.0; })},
      expected);
  test.expect({suspect("strided cotangents", scattered)}, expected);

  if (std::ranges::count_if(weights, &Tensor::defined) > 1) {
    std::vector<Suspect> alone;
    for (std::size_t k = 0; k < weights.size(); ++k) {
      if (!weights[k].defined()) continue;
      alone.push_back({text_of("a cotangent for output ", k, " alone"), Tensors(weights.size())});
      alone.back().cotangents[k] = weights[k];
    }
    test.expect(alone, expected);
  }
  return std::move(test.suspects);
}

bool is_disturbed_by_another_call(const Trial& trial, const Pullback& pullback,
                                  const Tensors& weights, const Tensors& gradients,
                                  double tolerance) {
  // Shrinking keeps signs, symmetry and most bounds.
  Trial elsewhere = trial;
  for (Variable& variable : elsewhere.variables) {
    if (variable.differentiable) variable.elements = variable.elements * (1 - 0x1p-5);
  }
  try {
    elsewhere.record();
  } catch (const std::exception&) {
    return false;  // The function does not take that point.
  }
  return !is_multiple(numbers_in(pullback(weights)), numbers_in(gradients), 1, tolerance);
}

bool differs_from_plain_call(const Trial& trial, const Tensors& results, double tolerance) {
  Trial plain = trial;
  double largest_input = 0;
  for (Variable& variable : plain.variables) {
    variable.layout = Variable::Layout::contiguous;
    largest_input = std::max(largest_input, largest_finite(variable.elements.to_vector()));
  }
  // A result may be no more than the rounding of the inputs, as a residual is.
  return !is_multiple(numbers_in(results), numbers_in(plain.function(plain.arguments())), 1,
                      tolerance, std::max(largest_input, 1.0) / 100);
}

}  // namespace leangrad::detail
