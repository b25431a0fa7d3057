#include "leangrad/testing/gradient_checker.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <locale>
#include <numeric>
#include <random>
#include <sstream>

#include "core/fail.hpp"
#include "scalar/ties.hpp"
#include "testing/differences.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_checked_elements = 64;

template <class... Parts>
std::string sentence(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(10);
  ((text << "check_gradient: ") << ... << parts);
  return text.str();
}

/// The slopes of every result along one direction, by central differences.
class ScalarDifferences {
 public:
  ScalarDifferences(const RealsFunction& f, const std::vector<double>& x,
                    const std::vector<Real>& y, const std::vector<double>& direction)
      : f_(f),
        x_(x),
        y_(y),
        direction_(direction),
        noise_(y.size()),
        best_(y.size(), {0, INFINITY}) {}

  /// Measures the rounding errors of the results, which cancellation can make far larger than their
  /// last digits. Over so short a step, nothing else bends them.
  void measure_noise(double step) {
    for (const double multiple : {1.0, 1.3, 1.7, 2.3}) {
      const std::vector<Real> above = values_at(multiple * step);
      const std::vector<Real> below = values_at(-multiple * step);
      for (std::size_t i = 0; i < std::min(above.size(), below.size()); ++i) {
        const double y = y_[i].value();
        const double bend = std::abs(above[i].value() + below[i].value() - 2 * y);
        if (bend < most_noise * (1 + std::abs(y))) noise_[i] = std::max(noise_[i], bend);
      }
    }
  }

  /// Keeps, for each result, whichever step so far has changed its slope least. That choice owes
  /// nothing to the gradient.
  void try_step(double step) {
    const std::vector<Estimate> coarse = central(step);
    const std::vector<Estimate> fine = central(step / 2);
    for (std::size_t i = 0; i < std::min(coarse.size(), fine.size()); ++i) {
      const double correction = (fine[i].slope - coarse[i].slope) / 3;
      const double uncertainty = std::abs(correction) + fine[i].uncertainty;
      if (uncertainty < best_[i].uncertainty) best_[i] = {fine[i].slope + correction, uncertainty};
    }
  }

  const Estimate& operator[](std::size_t result) const { return best_[result]; }

 private:
  // More than this is a jump or a kink.
  static constexpr double most_noise = 1e-10;

  /// None if the function fails there. A shorter step may stay inside its domain.
  std::vector<Real> values_at(double step) const try {
    std::vector<Real> point(x_.size());
    for (std::size_t j = 0; j < x_.size(); ++j) point[j] = x_[j] + step * direction_[j];
    std::vector<Real> values = f_(point);
    return values.size() == y_.size() ? values : std::vector<Real>();
  } catch (const std::exception&) {
    return {};
  }

  std::vector<Estimate> central(double step) const {
    const std::vector<Real> above = values_at(step);
    const std::vector<Real> below = values_at(-step);
    std::vector<Estimate> slopes;
    for (std::size_t i = 0; i < std::min(above.size(), below.size()); ++i) {
      const double a = above[i].value();
      const double b = below[i].value();
      const double rounding = std::numeric_limits<double>::epsilon() * (std::abs(a) + std::abs(b));
      slopes.push_back({(a - b) / (2 * step), (rounding + noise_[i]) / step});
    }
    return slopes;
  }

  const RealsFunction& f_;
  const std::vector<double>& x_;
  const std::vector<Real>& y_;
  const std::vector<double>& direction_;
  std::vector<double> noise_;
  std::vector<Estimate> best_;
};

/// The Jacobian at a point, and the worst disagreement that has been found with it.
class GradientTrial {
 public:
  GradientTrial(const RealsFunction& f, const std::vector<double>& x, double tolerance)
      : f_(f),
        x_(x),
        tolerance_(tolerance),
        stream_("check_gradient", std::type_identity<double>()) {
    const TieCounter ties;
    y_ = f(watched<double>(stream_, x));
    close<Real>(stream_, y_);
    if (ties.count == 0) return;
    result.warning =
        sentence("a branch was taken on an exact tie of active values, ", ties.count,
                 ties.count == 1 ? " time, at " : " times, first at ", ties.first_value, ".");
  }

  /// @param size That of the elements that the direction moves, in its own units.
  void check_along(const std::vector<double>& direction, double size, const std::string& name) {
    std::vector<double> slopes(y_.size());
    LinearMap<double>(stream_, x_.size(), y_).push(direction, [&](std::size_t i, double slope) {
      slopes[i] = slope;
    });

    ScalarDifferences differences(f_, x_, y_, direction);
    differences.measure_noise(0x1p-28 * size);
    // An element may be tiny because of its units, or because it is near zero.
    for (const double scale : {size, 1.0}) {
      for (double step = 0x1p-7; step > 0x1p-28; step /= 16) differences.try_step(step * scale);
      if (size >= 1) break;
    }
    for (std::size_t i = 0; i < y_.size(); ++i) judge(slopes[i], differences[i], i, name);
  }

  testing::GradientResult result;

 private:
  void judge(double slope, const Estimate& estimate, std::size_t output, const std::string& name) {
    const double error = std::abs(slope - estimate.slope);
    const double allowed = tolerance_ * std::abs(estimate.slope) + 4 * estimate.uncertainty;
    const bool is_comparable = std::isfinite(error) && std::isfinite(allowed);
    if (is_comparable && error <= allowed) return;
    const double excess = is_comparable ? error / allowed : INFINITY;
    if (excess <= worst_) return;
    worst_ = excess;
    const std::string whose = y_.size() > 1 ? " of result " + std::to_string(output) : "";
    result.failure =
        std::isfinite(allowed)
            ? sentence("the derivative", whose, " for ", name, " is ", slope,
                       ", but differences give ", estimate.slope, " +- ", estimate.uncertainty, ".")
            : sentence("the derivative", whose, " for ", name, " is ", slope,
                       ", but the function is not finite, or throws, beside the point.");
  }

  const RealsFunction& f_;
  const std::vector<double>& x_;
  double tolerance_;
  Stream stream_;
  std::vector<Real> y_;
  double worst_ = 0;
};

}  // namespace

testing::GradientResult check_reals(const RealsFunction& f, const std::vector<double>& x,
                                    const testing::GradientOptions& options) {
  if (!(options.tolerance >= 0)) {
    fail<DomainError>("check_gradient", "the tolerance must not be negative, got ",
                      options.tolerance);
  }
  for (const double element : x) {
    if (!std::isfinite(element))
      fail<DomainError>("check_gradient", "the point must be finite, got ", element);
  }
  const auto size_of = [&](std::size_t j) { return x[j] != 0 ? std::exp2(std::logb(x[j])) : 1; };

  GradientTrial trial(f, x, options.tolerance);
  std::mt19937 random;
  std::vector<std::size_t> elements(x.size());
  std::iota(elements.begin(), elements.end(), 0);
  std::vector<double> direction(x.size());
  if (x.size() > most_checked_elements) {
    std::shuffle(elements.begin(), elements.end(), random);
    elements.resize(most_checked_elements);
    std::uniform_real_distribution<double> uniform(-1, 1);
    for (std::size_t j = 0; j < x.size(); ++j) direction[j] = size_of(j) * uniform(random);
    trial.check_along(direction, 1, "a random direction");
    std::ranges::fill(direction, 0.0);
  }
  for (const std::size_t j : elements) {
    direction[j] = 1;
    trial.check_along(direction, size_of(j), "element " + std::to_string(j));
    direction[j] = 0;
  }
  return trial.result;
}

}  // namespace leangrad::detail
