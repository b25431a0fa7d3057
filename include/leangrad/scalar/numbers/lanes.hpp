/// @file
/// A derivative for each of several directions. Nothing here is public.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "leangrad/scalar/numbers/active.hpp"

namespace leangrad::detail {

#if defined(__AVX512F__)
inline constexpr std::size_t vector_doubles = 8;
#elif defined(__AVX__)
inline constexpr std::size_t vector_doubles = 4;
#else
inline constexpr std::size_t vector_doubles = 2;
#endif

/// Some neighbours in an array of `double`, in one register.
template <std::size_t Count>
struct PackOf {
  using Value [[gnu::vector_size(Count * sizeof(double))]] = double;
  using InArray [[gnu::vector_size(Count * sizeof(double)), gnu::aligned(8), gnu::may_alias]] =
      double;
};
template <>
struct PackOf<1> {
  using Value = double;
  using InArray = double;
};

/// Its layout is that of an array, whatever instructions a program is built for.
template <class S, std::size_t Width>
class Lanes {
 public:
  LEANGRAD_INLINE constexpr S& operator[](std::size_t k) { return lanes_[k]; }
  LEANGRAD_INLINE constexpr const S& operator[](std::size_t k) const { return lanes_[k]; }

  LEANGRAD_INLINE Lanes operator+(const Lanes& b) const {
    return zip(b, [](const auto& x, const auto& y) { return x + y; });
  }
  LEANGRAD_INLINE Lanes operator-(const Lanes& b) const {
    return zip(b, [](const auto& x, const auto& y) { return x - y; });
  }
  LEANGRAD_INLINE Lanes operator-() const {
    return zip(*this, [](const auto& x, const auto& /*same*/) { return -x; });
  }
  LEANGRAD_INLINE Lanes& operator+=(const Lanes& b) { return *this = *this + b; }

  /// Zero times anything is zero.
  template <class P>
  LEANGRAD_INLINE Lanes times(const P& factor) const {
    if constexpr (Active<S> || Width == 1) {
      return zip(*this, [&](const S& x, const S& /*same*/) { return product0(factor, x); });
    } else if (__builtin_expect(is_ordinary(factor), true)) {  // nvcc refuses [[likely]] here.
      return zip(*this, [=](const auto& x, const auto& /*same*/) { return factor * x; });
    } else {
      if (is_zero(factor))
        return zip(*this, [](auto x, const auto& /*same*/) { return decltype(x){}; });
      return zip(*this,
                 [=](const auto& x, const auto& /*same*/) { return x == 0 ? x : factor * x; });
    }
  }

 private:
  // g++ would take the lanes apart before it looked for vectors, so they are spelled out.
  template <class F>
  LEANGRAD_INLINE Lanes zip(const Lanes& b, F f) const {
    Lanes result;
    if constexpr (Active<S> || Width == 1) {
      for (std::size_t k = 0; k < Width; ++k) result[k] = f(lanes_[k], b[k]);
    } else {
      zip_from<0>(b, f, result);
    }
    return result;
  }

  template <std::size_t First, class F>
  LEANGRAD_INLINE void zip_from(const Lanes& b, F f, Lanes& result) const {
    constexpr std::size_t count = std::min(std::bit_floor(Width - First), vector_doubles);
    using Pack = typename PackOf<count>::InArray;
    using Value = typename PackOf<count>::Value;
    const Value x = *reinterpret_cast<const Pack*>(&lanes_[First]);
    const Value y = *reinterpret_cast<const Pack*>(&b[First]);
    *reinterpret_cast<Pack*>(&result[First]) = f(x, y);
    if constexpr (First + count < Width) zip_from<First + count>(b, f, result);
  }

  std::array<S, Width> lanes_ = {};
};

template <std::size_t Width>
LEANGRAD_INLINE Lanes<double, Width> product0(const Lanes<double, Width>& a, double factor) {
  return a.times(factor);
}

}  // namespace leangrad::detail
