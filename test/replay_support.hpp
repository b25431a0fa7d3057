// Holds a compiled gradient to the eager one, whose rules the other suites check.
#pragma once

#include <algorithm>
#include <numeric>

#include "support.hpp"

using Loss = std::function<Tensor(const Tensors&)>;

/// The value of `f`, and then its gradients.
inline auto with_gradients(const Loss& f) {
  return [both = lg::value_and_grad(f)](const Tensors& x) {
    auto [value, all] = both(x);
    all.insert(all.begin(), value);
    return all;
  };
}

/// In both dtypes, and at a second point, which must find nothing left from the first call.
inline void check_replay(const Loss& f, const Tensors& arguments,
                         const lg::CompileOptions& options = {}) {
  const auto eager = with_gradients(f);
  const auto fast = lg::compile(eager, options);
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const double scale : {1.0, 0.75}) {
      Tensors x = arguments;
      for (Tensor& each : x) each = scale == 1 ? each.to(dtype) : each.to(dtype) * scale;
      const Tensors expected = eager(x), found = fast(x);
      BOOST_TEST_CONTEXT(dtype << " at scale " << scale) {
        for (std::size_t i = 0; i < expected.size(); ++i)
          CHECK_AGREES(found[i], expected[i], dtype == lg::f64 ? 1e-11 : 2e-4);
      }
    }
  }
}

inline Tensor random_indices(lg::Generator& rng, const Shape& shape, std::int64_t size) {
  return lg::floor(lg::rand(rng, shape) * size).to(lg::i64);
}

inline std::int64_t elements_of(const lg::PlanReport::Kernel& kernel) {
  return std::accumulate(kernel.shape.begin(), kernel.shape.end(), std::int64_t{1},
                         std::multiplies());
}

inline std::int64_t kernels_in(const lg::PlanReport& plan, const std::string& kind) {
  return std::ranges::count(plan.kernels, kind, &lg::PlanReport::Kernel::kind);
}

/// How many kernels over this many elements have an operation of this name.
inline std::int64_t kernels_in(const lg::PlanReport& plan, const std::string& operation,
                               std::int64_t elements) {
  return std::ranges::count_if(plan.kernels, [&](const lg::PlanReport::Kernel& kernel) {
    return elements_of(kernel) == elements && std::ranges::count(kernel.operations, operation) > 0;
  });
}
