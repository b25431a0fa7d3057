// The arithmetic that printed kernels call, to combine elements or to add them to a total.
#pragma once

#include "core/non_finite.hpp"
#include "cuda/device/access.hpp"
#include "kernel/special/absorbing_product.hpp"

namespace leangrad::detail::gpu {

using detail::infinity;

inline double absorbing_product(double a, double b) { return detail::absorbing_product(a, b); }
inline float absorbing_productf(float a, float b) { return detail::absorbing_product(a, b); }

inline double real_sum(double a, double b) { return a + b; }
inline double real_product(double a, double b) { return a * b; }
inline double real_minimum(double a, double b) { return b < a || b != b ? b : a; }
inline double real_maximum(double a, double b) { return b > a || b != b ? b : a; }

// Integers wrap around.
using Wrapping = unsigned long long;
inline long long integer_sum(long long a, long long b) { return Wrapping(a) + Wrapping(b); }
inline long long integer_product(long long a, long long b) { return Wrapping(a) * Wrapping(b); }
inline long long integer_minimum(long long a, long long b) { return b < a ? b : a; }
inline long long integer_maximum(long long a, long long b) { return b > a ? b : a; }

}  // namespace leangrad::detail::gpu
