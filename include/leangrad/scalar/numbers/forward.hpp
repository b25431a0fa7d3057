/// @file
/// The number type of forward mode. Include leangrad/scalar/real.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "leangrad/scalar/numbers/active.hpp"
#include "leangrad/scalar/numbers/lanes.hpp"

namespace leangrad {

namespace detail {

/// The calls of a function that a number depends on, as a few bits for each. They cost no test
/// until the function returns, and then show if a number has been kept from another call.
struct Passes {
  friend constexpr Passes operator|(Passes a, Passes b) { return {a.bits | b.bits}; }
  std::uint64_t bits = 0;
};

/// Marks a vector of tied values that has no derivative. A NaN would be lost in a product by zero.
inline constexpr Passes tied_passes{~std::uint64_t{0}};

/// What a Jet has in place of those, since a stream checks the numbers that it is in.
struct NoPasses {
  friend constexpr NoPasses operator|(NoPasses /*a*/, NoPasses /*b*/) { return {}; }
};

template <class S, class Tag>
using PassesFor = std::conditional_t<std::is_same_v<Tag, reals::Perturbation<S>>, NoPasses, Passes>;

Passes draw_pass();
[[noreturn, gnu::cold]] void throw_stale_tangent(const char* operation, Passes found);

}  // namespace detail

namespace reals {

/// A number of type `S` with its derivatives along `Width` directions, which needs no tape.
/// derivative() and forward_jacobian() call a function with it. It does all that Real does.
///
/// Its `Tag` tells its derivatives from those of an enclosing call. It lasts for one call of the
/// function, and a result that depends on one from another call throws TapeError.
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

  /// Whether it is known to have no derivative.
  constexpr bool is_constant() const {
    if constexpr (detail::Active<S>) {
      if (!inner_.is_constant()) return false;
    }
    return !detail::ChainRule<Forward>::varies(*this);
  }

 private:
  friend struct detail::ChainRule<Forward>;

  LEANGRAD_INLINE constexpr Forward(const S& inner, const detail::Lanes<S, Width>& tangents,
                                    detail::PassesFor<S, Tag> passes)
      : tangents_(tangents), inner_(inner), passes_(passes) {}

  detail::Lanes<S, Width> tangents_;
  S inner_ = {};
  [[no_unique_address]] detail::PassesFor<S, Tag> passes_ = {};
};

}  // namespace reals

namespace detail {

template <class S, std::size_t Width, class Own>
struct ChainRule<reals::Forward<S, Width, Own>> {
  using T = reals::Forward<S, Width, Own>;
  using Tag = Own;
  static constexpr std::size_t width = Width;

  LEANGRAD_INLINE static constexpr T constant(const S& y) { return {y, {}, {}}; }
  LEANGRAD_INLINE static constexpr const S& inner(const T& x) { return x.inner_; }
  LEANGRAD_INLINE static constexpr S& inner(T& x) { return x.inner_; }
  LEANGRAD_INLINE static constexpr const S& tangent(const T& x, std::size_t k = 0) {
    return x.tangents_[k];
  }
  LEANGRAD_INLINE static constexpr S& tangent(T& x, std::size_t k = 0) { return x.tangents_[k]; }

  LEANGRAD_INLINE static constexpr auto passes(const T& x) { return x.passes_; }
  LEANGRAD_INLINE static constexpr auto& passes(T& x) { return x.passes_; }

  LEANGRAD_INLINE static constexpr bool varies(const T& x) {
    if constexpr (std::is_same_v<PassesFor<S, Tag>, Passes>) {
      return x.passes_.bits != 0;
    } else {
      return !is_zero(x.tangents_[0]);
    }
  }

  LEANGRAD_INLINE static T like(const S& y, const T& x) { return {y, x.tangents_, x.passes_}; }
  LEANGRAD_INLINE static T negated(const S& y, const T& x) { return {y, -x.tangents_, x.passes_}; }

  template <class P>
  LEANGRAD_INLINE static T of(const S& y, const T& x, const P& partial) {
    return {y, x.tangents_.times(partial), x.passes_};
  }

  LEANGRAD_INLINE static T of(const S& y, const T& a, const S& partial_a, const T& b,
                              const S& partial_b) {
    return {y, a.tangents_.times(partial_a) + b.tangents_.times(partial_b), a.passes_ | b.passes_};
  }

  template <int Sign>
  LEANGRAD_INLINE static T sum(const S& y, const T& a, const T& b) {
    return {y, Sign > 0 ? a.tangents_ + b.tangents_ : a.tangents_ - b.tangents_,
            a.passes_ | b.passes_};
  }
};

}  // namespace detail
}  // namespace leangrad
