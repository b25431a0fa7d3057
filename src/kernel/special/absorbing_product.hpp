#pragma once

namespace leangrad::detail {

/// mul0 on numbers: zero times an infinity or NaN is zero. Both backends compile this file.
template <class T>
constexpr T absorbing_product(T a, T b) {
  return a == 0 || b == 0 ? 0 : a * b;
}

}  // namespace leangrad::detail
