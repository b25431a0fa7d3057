// The 2 x 12 Jacobian of bundle adjustment, in forward mode beside the Jets of Ceres.
#include <array>
#include <cmath>
#include <numeric>

#include <benchmark/benchmark.h>
#include <ceres/autodiff_cost_function.h>
#include <ceres/dynamic_autodiff_cost_function.h>

#include "ceres/cost_function.hpp"

namespace {

// A camera has an axis-angle rotation, a translation, a focal length and two radial distortions.
struct Reprojection {
  template <class T>
  bool operator()(const T* camera, const T* point, T* residuals) const {
    using std::cos, std::sin, std::sqrt;
    const T angle = sqrt(camera[0] * camera[0] + camera[1] * camera[1] + camera[2] * camera[2]);
    const T cosine = cos(angle);
    const T sine = sin(angle);
    const std::array<T, 3> axis = {camera[0] / angle, camera[1] / angle, camera[2] / angle};
    const T along = (axis[0] * point[0] + axis[1] * point[1] + axis[2] * point[2]) * (1.0 - cosine);
    std::array<T, 3> seen;
    for (int i = 0; i < 3; ++i) {
      const T across =
          axis[(i + 1) % 3] * point[(i + 2) % 3] - axis[(i + 2) % 3] * point[(i + 1) % 3];
      seen[i] = point[i] * cosine + across * sine + axis[i] * along + camera[3 + i];
    }
    const T x = -seen[0] / seen[2];
    const T y = -seen[1] / seen[2];
    const T radius = x * x + y * y;
    const T scale = camera[6] * (1.0 + radius * (camera[7] + camera[8] * radius));
    residuals[0] = scale * x - 12.5;
    residuals[1] = scale * y + 40.0;
    return true;
  }

  template <class T>
  bool operator()(const T* const* blocks, T* residuals) const {
    return (*this)(blocks[0], blocks[1], residuals);
  }
};

constexpr std::array<double, 12> start = {0.1, -0.2,  0.3,   0.5, -0.4, -6,
                                          400, -0.03, 0.002, 0.7, 1.1,  -0.9};

// `call(x, jacobian)` gives the first residual.
template <class Call>
void measure(benchmark::State& state, Call call) {
  std::array<double, 12> x = start;
  std::array<double, 24> jacobian = {};
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(x);
    benchmark::DoNotOptimize(call(x, jacobian));
    benchmark::DoNotOptimize(jacobian);
  }
  state.counters["value"] = call(x, jacobian);
  state.counters["gradient_sum"] = std::accumulate(jacobian.begin(), jacobian.end(), 0.0);
}

void measure_cost(benchmark::State& state, const ceres::CostFunction& cost) {
  measure(state, [&](const std::array<double, 12>& x, std::array<double, 24>& jacobian) {
    const std::array blocks = {x.data(), x.data() + 9};
    std::array parts = {jacobian.data(), jacobian.data() + 18};
    std::array<double, 2> residuals = {};
    cost.Evaluate(blocks.data(), residuals.data(), parts.data());
    return residuals[0];
  });
}

void measure_dynamic(benchmark::State& state, ceres::DynamicCostFunction&& cost) {
  cost.AddParameterBlock(9);
  cost.AddParameterBlock(3);
  cost.SetNumResiduals(2);
  measure_cost(state, cost);
}

void forward_jacobian(benchmark::State& state) {
  const auto f = []<class T>(const std::array<T, 12>& x) {
    std::array<T, 2> residuals;
    Reprojection()(x.data(), x.data() + 9, residuals.data());
    return residuals;
  };
  measure(state, [&](const auto& x, auto& jacobian) {
    return leangrad::forward_jacobian(f, x, jacobian)[0];
  });
}

void cost_function(benchmark::State& state) {
  measure_dynamic(state, LeangradCostFunction(Reprojection()));
}

void ceres_fixed(benchmark::State& state) {
  measure_cost(state, ceres::AutoDiffCostFunction<Reprojection, 2, 9, 3>(new Reprojection));
}

// One pass takes all the parameters, which is quicker than its default of four at a time.
void ceres_dynamic(benchmark::State& state) {
  measure_dynamic(state, ceres::DynamicAutoDiffCostFunction<Reprojection, 12>(new Reprojection));
}

BENCHMARK(forward_jacobian);
BENCHMARK(cost_function);
BENCHMARK(ceres_fixed);
BENCHMARK(ceres_dynamic);

}  // namespace
