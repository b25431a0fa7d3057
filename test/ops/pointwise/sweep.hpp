// Measures a pointwise function and its gradient against long double, over all of f64 and f32.
#pragma once

#include "ops/table.hpp"

using Exact = long double;

/// The second argument of a function of one is 0.
using ExactFunction = std::function<Exact(Exact x, Exact y)>;

struct Claim {
  ExactFunction exact;
  /// The largest error, in units in the last place of the result.
  double ulps;
  /// Where terms cancel, the unit is that of this size, if it is the larger.
  ExactFunction scale = nullptr;
  /// A step on the way. Nothing is claimed where it is not a normal number.
  ExactFunction step = nullptr;
};

struct AccuracyRow {
  const char* name;
  std::function<Tensor(const Tensors&)> apply;
  Claim value;
  /// One for each argument. They are skipped outside the domain, and where the reference is NaN.
  std::vector<Claim> partials;
};

/// Prints each worst error at `--log_level=message`. LEANGRAD_SWEEP_POINTS sets the sample size.
void check_accuracy(const std::vector<AccuracyRow>& rows);

/// The derivative of a pointwise function of one tensor.
std::function<Tensor(const Tensor&)> derivative(std::function<Tensor(const Tensor&)> f,
                                                int order = 1);

/// The derivatives of a pointwise function in each of its arguments.
Tensors partials(const std::function<Tensor(const Tensors&)>& f, const Tensors& arguments);

/// A ExactFunction, in terms of `x` and `y`.
#define EXACT(...) \
  []([[maybe_unused]] Exact x, [[maybe_unused]] Exact y) -> Exact { return __VA_ARGS__; }

/// A function of one tensor, `x`.
#define OF_ONE(...) [](const Tensor& x) -> Tensor { return __VA_ARGS__; }
