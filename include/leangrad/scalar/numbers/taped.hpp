/// @file
/// The number type of reverse mode. Include leangrad/scalar/real.hpp.
#pragma once

#include "leangrad/scalar/cursor.hpp"
#include "leangrad/scalar/numbers/active.hpp"

namespace leangrad {

namespace reals {

/// A number that records its derivative, and whose value and partial derivatives have type `S`.
///
/// Real and Dual are two of these. Others appear when gradient() or a relative gets a point of
/// active numbers. Generic code need not name them.
template <class S>
class Taped : public Arithmetic<Taped<S>> {
 public:
  /// Zero.
  constexpr Taped() = default;
  /// A constant.
  constexpr Taped(double value) : inner_(value) {}
  /// A constant, from an integer that may be in braces.
  template <Integer N>
  constexpr Taped(N value) : inner_(static_cast<double>(value)) {}
  /// A number of an enclosing call, or a constant Real or Dual as the other.
  /// @throws TapeError If that is not constant, since its derivative would be lost.
  template <detail::Active U>
  requires detail::holds<S, U> ||
      (detail::Precompiled<Taped>&& detail::Precompiled<U>)constexpr Taped(const U& x)
      : Taped(detail::converted_to<Taped>(x)) {}

  /// The value, without its derivatives.
  constexpr double value() const { return value_of(inner_); }

  /// Whether it is known to have no derivative.
  constexpr bool is_constant() const {
    if constexpr (detail::Active<S>) {
      if (!inner_.is_constant()) return false;
    }
    return node_ == detail::no_node;
  }

 private:
  friend struct detail::ChainRule<Taped>;
  LEANGRAD_INLINE constexpr Taped(const S& inner, const S& slope, detail::NodeId node)
      : inner_(inner), slope_(slope), node_(node) {}

  // It varies as `slope_` times the node does, so a function of one variable records nothing.
  S inner_ = {};
  S slope_ = {};  // Ordinary, if there is a node.
  detail::NodeId node_ = detail::no_node;
};

}  // namespace reals

namespace detail {

/// Records `partial * slope * node` as a node of its own. Gives none if it has kept a failure.
template <class S>
[[gnu::cold, gnu::noinline]] NodeId record_extreme(NodeId node, S slope, S partial) noexcept try {
  // The product may have overflowed, so its factors are recorded apart.
  if ((node & scaled) != 0) node = StatementWriter<S>().sum(node, slope, node, S());
  return StatementWriter<S>().sum(node, partial, node, S());
} catch (...) {
  keep_stream_failure();
  return no_node;
}

template <class S>
struct ChainRule<reals::Taped<S>> {
  using T = reals::Taped<S>;

  LEANGRAD_INLINE static constexpr T constant(const S& y) { return {y, S(), no_node}; }
  LEANGRAD_INLINE static T at_node(const S& y, NodeId node) { return {y, S(1), node}; }
  LEANGRAD_INLINE static constexpr const S& inner(const T& x) { return x.inner_; }
  LEANGRAD_INLINE static constexpr const S& slope(const T& x) { return x.slope_; }
  LEANGRAD_INLINE static constexpr NodeId node(const T& x) { return x.node_; }
  LEANGRAD_INLINE static constexpr bool varies(const T& x) { return x.node_ != no_node; }

  LEANGRAD_INLINE static void require_usable(const T& x) { is_recorded(x); }

  LEANGRAD_INLINE static T like(const S& y, const T& x) {
    require_usable(x);
    return {y, x.slope_, x.node_};
  }

  LEANGRAD_INLINE static T negated(const S& y, const T& x) {
    return is_recorded(x) ? T(y, -x.slope_, x.node_ | scaled) : constant(y);
  }

  template <class P>
  LEANGRAD_INLINE static T of(const S& y, const T& x, const P& partial) {
    if (!is_recorded(x)) return constant(y);
    const S slope = times_slope(partial, x);
    if (is_ordinary(slope)) [[likely]]
      return {y, slope, x.node_ | scaled};
    if (is_zero(partial) && !cursor_for<S>().keeps_zeros) return constant(y);
    const NodeId node = record_extreme<S>(x.node_, x.slope_, partial);
    if (node == no_node) throw_stream_failure();
    return at_node(y, node);
  }

  LEANGRAD_INLINE static T of(const S& y, const T& a, const S& partial_a, const T& b,
                              const S& partial_b) {
    if (!is_recent(a) || !is_recent(b)) [[unlikely]] {
      if ((a.node_ | b.node_) == no_node) return constant(y);
      if (!varies(a)) return of(y, b, partial_b);
      if (!varies(b)) return of(y, a, partial_a);
      require_both(a, b);
    }
    const S p = times_slope(partial_a, a);
    const S q = times_slope(partial_b, b);
    if ((a.node_ ^ b.node_) <= scaled) {
      if (const S slope = p + q; is_ordinary(slope)) return {y, slope, a.node_ | scaled};
    }
    return at_node(y, StatementWriter<S>().sum(a.node_, p, b.node_, q));
  }

  template <int Sign>
  LEANGRAD_INLINE static T sum(const S& y, const T& a, const T& b) {
    if (!is_recent(a) || !is_recent(b)) [[unlikely]] {
      if ((a.node_ | b.node_) == no_node) return constant(y);
      if (!varies(a)) return Sign > 0 ? like(y, b) : negated(y, b);
      if (!varies(b)) return like(y, a);
      require_both(a, b);
    }
    return at_node(y, record_sum<Sign>(a, b));
  }

 private:
  LEANGRAD_INLINE static bool is_recent(const T& x) { return cursor_for<S>().is_recent(x.node_); }

  /// Whether it has a node. Throws TapeError if that is another stream's.
  LEANGRAD_INLINE static bool is_recorded(const T& x) {
    if (is_recent(x)) [[likely]]
      return true;
    if (varies(x)) require_own(cursor_for<S>(), x.node_);
    return varies(x);
  }

  LEANGRAD_INLINE static void require_both(const T& a, const T& b) {
    require_own(cursor_for<S>(), a.node_);
    require_own(cursor_for<S>(), b.node_);
  }

  // An ordinary slope of a higher order may still have parts that are zero.
  template <class P>
  LEANGRAD_INLINE static S times_slope(const P& partial, const T& x) {
    if constexpr (Active<S>) {
      return (x.node_ & scaled) != 0 ? product0(partial, x.slope_) : S(partial);
    } else {
      return partial * x.slope_;
    }
  }

  template <int Sign>
  LEANGRAD_INLINE static NodeId record_sum(const T& a, const T& b) {
    StatementWriter<S> writer;
    if (((a.node_ | b.node_) & scaled) == 0) {
      return Sign > 0 ? writer.sum(a.node_, b.node_) : writer.difference(a.node_, b.node_);
    }
    const S q = Sign > 0 ? b.slope_ : -b.slope_;
    if ((a.node_ & scaled) == 0) return writer.sum(a.node_, b.node_, q);
    if (Sign > 0 && (b.node_ & scaled) == 0) return writer.sum(b.node_, a.node_, a.slope_);
    return writer.sum(a.node_, a.slope_, b.node_, q);
  }
};

}  // namespace detail
}  // namespace leangrad
