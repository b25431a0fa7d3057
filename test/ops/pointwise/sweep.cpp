#include "ops/pointwise/sweep.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iomanip>
#include <random>
#include <sstream>

namespace {

template <class T>
using Limits = std::numeric_limits<T>;

std::size_t sample_size() {
  const char* given = std::getenv("LEANGRAD_SWEEP_POINTS");
  return given != nullptr ? std::stoul(given) : 3000;
}

template <class T>
std::vector<T> special_points() {
  std::vector<T> points = {Limits<T>::quiet_NaN()};
  // The last two are just short of where cosh overflows, in f32 and in f64.
  for (const T size : {T(0), Limits<T>::denorm_min(), Limits<T>::min(), T(0.5), T(1), T(2), T(3),
                       T(8), Limits<T>::max(), Limits<T>::infinity(), T(89.4), T(710.4)}) {
    points.insert(points.end(), {size, -size});
  }
  return points;
}

// A third are spread evenly over every exponent, a third over a few intervals around 0, and a third
// close in on the roots and the poles.
template <class T>
T random_point(std::mt19937_64& engine) {
  constexpr std::array radii = {1.0, 3.0, 10.0, 40.0, 110.0, 760.0};
  constexpr std::array landmarks = {0.0, 0.5, 1.0, -1.0, 2.0, -2.0, 1.4616321449683623};
  const double unit = static_cast<double>(engine() >> 11) * 0x1p-52 - 1;
  const auto below = [&](std::size_t count) { return static_cast<int>(engine() % count); };
  switch (below(3)) {
    case 0: {
      constexpr int lowest = Limits<T>::min_exponent - Limits<T>::digits;
      return static_cast<T>(std::ldexp(unit, lowest + below(Limits<T>::max_exponent - lowest)));
    }
    case 1:
      return static_cast<T>(unit * radii.at(below(radii.size())));
    default:
      const double offset = std::ldexp(unit, -below(Limits<T>::digits));
      return static_cast<T>(landmarks.at(below(landmarks.size())) + offset);
  }
}

// Every pair of special points, then random ones.
template <class T>
std::array<std::vector<T>, 2> sample(std::size_t arity) {
  std::array<std::vector<T>, 2> points;
  const std::vector<T> seconds = arity == 2 ? special_points<T>() : std::vector<T>{0};
  for (const T x : special_points<T>()) {
    points[0].insert(points[0].end(), seconds.size(), x);
    points[1].insert(points[1].end(), seconds.begin(), seconds.end());
  }
  std::mt19937_64 engine(1);
  for (std::size_t left = sample_size(); left > 0; --left) {
    points[0].push_back(random_point<T>(engine));
    points[1].push_back(arity == 2 ? random_point<T>(engine) : 0);
  }
  return points;
}

template <class T>
double error_in_ulps(T actual, Exact exact, Exact scale) {
  if (actual == static_cast<T>(exact) && !std::isfinite(actual)) return 0;
  if (std::isnan(actual) && std::isnan(exact)) return 0;
  if (!std::isfinite(actual) || !std::isfinite(exact)) return inf;
  const Exact size = std::max({std::abs(exact), std::abs(scale), Exact(Limits<T>::min())});
  const Exact unit = std::ldexp(Exact(Limits<T>::epsilon()), std::ilogb(size));
  return static_cast<double>(std::abs(actual - exact) / unit);
}

template <class T>
class Sweep {
 public:
  explicit Sweep(const AccuracyRow& row) : row_(row), points_(sample<T>(row.partials.size())) {}

  void run() const {
    Tensors arguments;
    for (std::size_t i = 0; i < row_.partials.size(); ++i) {
      arguments.push_back(lg::tensor(points_.at(i)));
    }
    const std::vector<T> values = row_.apply(arguments).template to_vector<T>();
    check("value", row_.value, values, [](std::size_t, T, Exact) { return false; });

    const Tensors gradient = partials(row_.apply, arguments);
    const auto is_exempt = [&](std::size_t i, T actual, Exact exact) {
      const bool underflows = actual == 0 && std::abs(exact) < Limits<T>::min();
      return std::isnan(values[i]) || std::isnan(exact) || underflows;
    };
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      check(i == 0 ? "d/dx" : "d/dy", row_.partials[i], gradient[i].template to_vector<T>(),
            is_exempt);
    }
  }

 private:
  void check(const char* quantity, const Claim& claim, const std::vector<T>& actual,
             const std::function<bool(std::size_t, T, Exact)>& is_exempt) const {
    double worst = 0;
    std::size_t at = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Exact x = points_[0][i];
      const Exact y = points_[1][i];
      const Exact exact = claim.exact(x, y);
      if (is_exempt(i, actual[i], exact)) continue;
      if (claim.step && !std::isnormal(static_cast<T>(claim.step(x, y)))) continue;
      const Exact scale = claim.scale && std::isfinite(exact) ? claim.scale(x, y) : 0;
      const double error = error_in_ulps(actual[i], exact, scale);
      if (error <= worst) continue;
      worst = error;
      at = i;
    }
    std::ostringstream report;
    report << row_.name << ' ' << quantity << ' ' << lg::dtype_of<T> << ": " << std::setprecision(3)
           << worst << " ulp at (" << std::setprecision(17) << points_[0][at] << ", "
           << points_[1][at] << "), where it is " << actual[at] << " for "
           << claim.exact(points_[0][at], points_[1][at]);
    BOOST_TEST_MESSAGE(report.str());
    BOOST_CHECK_MESSAGE(worst <= claim.ulps, report.str());
  }

  const AccuracyRow& row_;
  std::array<std::vector<T>, 2> points_;
};

}  // namespace

void check_accuracy(const std::vector<AccuracyRow>& rows) {
  for (const AccuracyRow& row : rows) {
    if (Limits<Exact>::digits > Limits<double>::digits) Sweep<double>(row).run();
    Sweep<float>(row).run();
  }
}

std::function<Tensor(const Tensor&)> derivative(std::function<Tensor(const Tensor&)> f, int order) {
  for (; order > 0; --order) f = lg::grad([f](const Tensor& x) { return lg::sum(f(x)); });
  return f;
}

Tensors partials(const std::function<Tensor(const Tensors&)>& f, const Tensors& arguments) {
  lg::Tape tape;
  Tensors watched;
  for (const Tensor& x : arguments) watched.push_back(tape.watch(x));
  return tape.gradient(lg::sum(f(watched)), watched);
}
