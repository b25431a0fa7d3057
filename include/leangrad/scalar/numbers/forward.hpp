/// @file
/// The number type of forward mode. Include leangrad/scalar/real.hpp.
#pragma once

#include <cstddef>

#include "leangrad/scalar/numbers/active.hpp"
#include "leangrad/scalar/numbers/lanes.hpp"

namespace leangrad {

namespace reals {

/// A number of type `S` with its derivatives along `Width` directions, which needs no tape.
/// derivative() and forward_jacobian() call a function with it. It does all that Real does.
///
/// Each call has a `Tag` of its own, so the derivatives of nested calls cannot be confused.
template <class S, std::size_t Width, class Tag>
class Forward : public Arithmetic<Forward<S, Width, Tag>> {
 public:
  /// Zero.
  constexpr Forward() = default;
  /// A constant.
  constexpr Forward(double value) : inner_(value) {}
  /// A constant, from an integer that may be in braces.
  template <Integer N>
  constexpr Forward(N value) : inner_(static_cast<double>(value)) {}
  /// A number of an enclosing call, with its derivatives.
  template <detail::Active U>
  requires detail::holds<Forward, U>
  constexpr Forward(const U& x) : Forward(detail::converted_to<Forward>(x)) {}

  /// The value, without its derivatives.
  constexpr double value() const { return value_of(inner_); }

  /// Whether all its derivatives are zero.
  constexpr bool is_constant() const {
    if constexpr (detail::Active<S>) {
      if (!inner_.is_constant()) return false;
    }
    return !detail::ChainRule<Forward>::varies(*this);
  }

 private:
  friend struct detail::ChainRule<Forward>;

  LEANGRAD_INLINE constexpr Forward(const S& inner, const detail::Lanes<S, Width>& tangents)
      : tangents_(tangents), inner_(inner) {}

  detail::Lanes<S, Width> tangents_;
  S inner_ = {};
};

}  // namespace reals

namespace detail {

template <class S, std::size_t Width, class Own>
struct ChainRule<reals::Forward<S, Width, Own>> {
  using T = reals::Forward<S, Width, Own>;
  using Tag = Own;
  static constexpr std::size_t width = Width;

  LEANGRAD_INLINE static constexpr T constant(const S& y) { return {y, {}}; }
  LEANGRAD_INLINE static constexpr const S& inner(const T& x) { return x.inner_; }
  LEANGRAD_INLINE static constexpr S& inner(T& x) { return x.inner_; }
  LEANGRAD_INLINE static constexpr const S& tangent(const T& x, std::size_t k = 0) {
    return x.tangents_[k];
  }
  LEANGRAD_INLINE static constexpr S& tangent(T& x, std::size_t k = 0) { return x.tangents_[k]; }

  LEANGRAD_INLINE static constexpr bool varies(const T& x) {
    bool varies = false;
    for (std::size_t k = 0; k < Width; ++k) varies |= !is_zero(x.tangents_[k]);
    return varies;
  }

  LEANGRAD_INLINE static T like(const S& y, const T& x) { return {y, x.tangents_}; }
  LEANGRAD_INLINE static T negated(const S& y, const T& x) { return {y, -x.tangents_}; }

  template <class P>
  LEANGRAD_INLINE static T of(const S& y, const T& x, const P& partial) {
    return {y, x.tangents_.times(partial)};
  }

  LEANGRAD_INLINE static T of(const S& y, const T& a, const S& partial_a, const T& b,
                              const S& partial_b) {
    return {y, a.tangents_.times(partial_a) + b.tangents_.times(partial_b)};
  }

  template <int Sign>
  LEANGRAD_INLINE static T sum(const S& y, const T& a, const T& b) {
    return {y, Sign > 0 ? a.tangents_ + b.tangents_ : a.tangents_ - b.tangents_};
  }
};

}  // namespace detail
}  // namespace leangrad
