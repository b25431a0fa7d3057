// Gives Ceres its Jacobians from leangrad.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include <boost/container/small_vector.hpp>
#include <ceres/dynamic_cost_function.h>
#include <leangrad/leangrad.hpp>

/// Takes the place of `ceres::DynamicAutoDiffCostFunction`, and takes the same functor:
///
///     template <class T> bool operator()(const T* const* blocks, T* residuals) const;
///
/// The functor must call `exp(x)` and the like unqualified, and not as `ceres::exp(x)`. Up to
/// `MostForward` parameters in all take forward mode, and more take the stream.
template <class Functor, std::size_t MostForward = 12>
class LeangradCostFunction final : public ceres::DynamicCostFunction {
 public:
  explicit LeangradCostFunction(Functor functor) : functor_(std::move(functor)) {}

  bool Evaluate(const double* const* blocks, double* residuals, double** jacobians) const override {
    if (jacobians == nullptr) return functor_(blocks, residuals);

    const std::vector<int>& sizes = parameter_block_sizes();
    const auto count = static_cast<std::size_t>(std::accumulate(sizes.begin(), sizes.end(), 0));
    bool is_defined = false;
    const auto f = [&]<class X>(const X& x) {
      using T = typename X::value_type;
      boost::container::small_vector<const T*, MostForward + 1> starts = {x.data()};
      for (const int size : sizes) starts.push_back(starts.back() + size);
      std::vector<T> y(num_residuals());
      is_defined = functor_(starts.data(), y.data());
      return y;
    };
    if (count <= MostForward) {
      std::array<double, MostForward> point = {};
      std::vector<std::array<double, MostForward>> rows;
      std::ranges::copy(leangrad::forward_jacobian(f, joined(blocks, point), rows), residuals);
      split(rows, jacobians);
    } else {
      std::vector<double> point(count);
      std::vector<std::vector<double>> rows;
      std::ranges::copy(leangrad::jacobian(f, joined(blocks, point), rows), residuals);
      split(rows, jacobians);
    }
    return is_defined;
  }

 private:
  template <class Point>
  const Point& joined(const double* const* blocks, Point& point) const {
    auto next = point.begin();
    for (const int size : parameter_block_sizes()) next = std::copy_n(*blocks++, size, next);
    return point;
  }

  // Ceres wants a row-major matrix for each block, and none for a block that it holds constant.
  template <class Rows>
  void split(const Rows& rows, double** jacobians) const {
    const std::vector<int>& sizes = parameter_block_sizes();
    for (std::size_t b = 0, first = 0; b < sizes.size(); first += sizes[b++]) {
      for (std::size_t i = 0; jacobians[b] != nullptr && i < rows.size(); ++i) {
        std::copy_n(rows[i].data() + first, sizes[b], jacobians[b] + i * sizes[b]);
      }
    }
  }

  Functor functor_;
};
