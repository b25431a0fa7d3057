// Gives Ceres its Jacobians from leangrad.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <ceres/dynamic_cost_function.h>
#include <leangrad/leangrad.hpp>

/// Takes the place of `ceres::DynamicAutoDiffCostFunction`, and takes the same functor:
///
///     template <class T> bool operator()(const T* const* blocks, T* residuals) const;
///
/// The functor must call `exp(x)` and the like unqualified, and not as `ceres::exp(x)`.
template <class Functor>
class LeangradCostFunction final : public ceres::DynamicCostFunction {
 public:
  explicit LeangradCostFunction(Functor functor) : functor_(std::move(functor)) {}

  bool Evaluate(const double* const* blocks, double* residuals, double** jacobians) const override {
    if (jacobians == nullptr) return functor_(blocks, residuals);

    const std::vector<int>& sizes = parameter_block_sizes();
    std::vector<double> point;
    for (std::size_t b = 0; b < sizes.size(); ++b) {
      point.insert(point.end(), blocks[b], blocks[b] + sizes[b]);
    }

    bool is_defined = false;
    const auto f = [&](const std::vector<leangrad::Real>& x) {
      std::vector<const leangrad::Real*> starts = {x.data()};
      for (const int size : sizes) starts.push_back(starts.back() + size);
      std::vector<leangrad::Real> y(num_residuals());
      is_defined = functor_(starts.data(), y.data());
      return y;
    };
    std::vector<std::vector<double>> rows;
    std::ranges::copy(leangrad::jacobian(f, point, rows), residuals);

    // Ceres wants a row-major matrix for each block, and none for a block that it holds constant.
    for (std::size_t b = 0, first = 0; b < sizes.size(); first += sizes[b++]) {
      for (std::size_t i = 0; jacobians[b] != nullptr && i < rows.size(); ++i) {
        std::copy_n(rows[i].data() + first, sizes[b], jacobians[b] + i * sizes[b]);
      }
    }
    return is_defined;
  }

 private:
  Functor functor_;
};
