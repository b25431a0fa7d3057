/// @file
/// The rule for the singular value decomposition of an Eigen matrix. Nothing here is public.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "leangrad/interop/solvers/ties.hpp"

/// @cond
namespace leangrad::detail::solvers {

/// Its inputs are `A`, which is m x n with m >= n. Its outputs are the singular values `s`, then
/// `V`, and then `U`, which may have further columns `W`.
///
/// Split `B = U^* dA V` into its self-adjoint and its skew part. The diagonal of the first is `ds`.
/// The rest of it, over `s_j - s_i`, turns `U` and `V` together. The second, over `s_j + s_i`,
/// turns them apart. What `dA V` has outside the span of `U`, over `s_j`, turns `U` out of that.
template <class P>
class SingularSystem {
 public:
  SingularSystem(const Eigen::VectorXd& values, Index rows, Index further)
      : ties_(values), m_(rows), n_(values.size()), further_(further) {
    has_ties = ties_.any() || tied_zeros() > 0;
  }

  const Ties& ties() const { return ties_; }
  /// How many values are tied with zero. The one zero of a real square matrix is not.
  Index tied_zeros() const {
    const Index count = n_ > 0 && ties_.is_zero(n_ - 1) ? n_ - ties_.first_of(n_ - 1) : 0;
    return count > 1 || m_ > n_ || ComplexNumber<P> ? count : 0;
  }

  template <class S>
  void push(Solved<S> at, std::span<const S> dx, std::span<S> dy) const {
    using Z = Like<P, S>;
    const auto [s, v, u, w] = Factors<S>(*this, at.y);
    const MatrixX<Z> image = times(PartReader(dx).template matrix<Z>(m_, n_), v);
    const MatrixX<Z> b = times(adjoint_of(u), image);
    PartWriter writer(dy.begin());
    for (Index i = 0; i < n_; ++i) writer << Eigen::numext::real(b(i, i));
    if (std::cmp_equal(dy.size(), n_)) return;

    const double size = size_of(image);
    MatrixX<Z> of_u(n_, n_);
    MatrixX<Z> of_v(n_, n_);
    for (Index j = 0; j < n_; ++j) {
      for (Index i = 0; i < n_; ++i) {
        const Z across = Eigen::numext::conj(b(j, i));
        if (!ties_.joins(i, j)) {
          of_u(i, j) = over_gap(b(i, j), across, s[i], s[j]);
          of_v(i, j) = over_gap(across, b(i, j), s[i], s[j]);
          continue;
        }
        const Z together = i == j ? Z(0) : tied_tangent<Z>((b(i, j) + across) * 0.5, size);
        const Z odd = skew_part(b, i, j);
        const Z apart = ties_.is_zero(i) ? tied_tangent(odd, size) : odd / (s[j] + s[i]);
        of_u(i, j) = together + apart;
        of_v(i, j) = together - apart;
      }
    }
    writer << times(v, of_v);
    if (dy.size() == first_of_u()) return;

    MatrixX<Z> outside = MatrixX<Z>::Zero(m_, n_);
    if (m_ > n_) outside = image - times(u, b);
    for (Index j = 0; j < n_ && m_ > n_; ++j) {
      for (Z& each : std::span(&outside(0, j), m_))
        each = ties_.is_zero(j) ? tied_tangent(each, size) : each / s[j];
    }
    writer << MatrixX<Z>(times(u, of_u) + outside);
    if (further_ > 0) writer << MatrixX<Z>(-times(u, times(adjoint_of(outside), w)));
  }

  template <class S>
  void pull(Solved<S> at, std::span<const S> dy, const std::vector<bool>& used,
            std::span<S> dx) const {
    using Z = Like<P, S>;
    const Factors<S> factors(*this, at.y);
    const Factors<S> adjoints(*this, dy);
    const Uses uses(used);
    if (has_ties && reads_unsplit_tie(at.y, uses_of_runs(uses), uses.any(n_, dy.size()))) {
      std::ranges::fill(dx, lost<S>());
      return;
    }
    const MatrixX<Z> j = times(adjoint_of(factors.u), adjoints.u);
    MatrixX<Z> image = times(factors.u, within(factors, adjoints, j, uses));
    if (m_ > n_ && dy.size() > first_of_u()) image += outside(factors, adjoints, j, uses);
    PartWriter(dx.begin()) << times(image, adjoint_of(factors.v));
  }

  std::size_t heap_bytes() const { return ties_.heap_bytes(); }

  static constexpr auto name = "SVD";
  static constexpr bool reads_outputs = true;
  bool has_ties;

 private:
  template <class S>
  struct Factors {
    Factors(const SingularSystem& problem, std::span<const S> parts) {
      PartReader reader(parts);
      s = reader.vector(problem.n_);
      v = reader.template matrix<Like<P, S>>(problem.n_, problem.n_);
      u = reader.template matrix<Like<P, S>>(problem.m_, problem.n_);
      w = reader.template matrix<Like<P, S>>(problem.m_, problem.further_);
    }

    VectorX<S> s;
    MatrixX<Like<P, S>> v, u, w;
  };

  template <class Z>
  static Z skew_part(const MatrixX<Z>& x, Index i, Index j) {
    if (i == j && !ComplexNumber<Z>) return Z(0);
    return (x(i, j) - Eigen::numext::conj(x(j, i))) * 0.5;
  }

  /// `(s_j x + s_i y) / (s_j^2 - s_i^2)`, in a form that keeps its digits if `x + y` is zero, and
  /// if one value is far the smaller.
  template <class Z, class S>
  static Z over_gap(const Z& x, const Z& y, const S& s_i, const S& s_j) {
    if (value_of(s_i) > value_of(s_j)) return -over_gap(y, x, s_j, s_i);
    return (x + (x + y) * (s_i / (s_j - s_i))) / (s_j + s_i);
  }

  std::size_t first_of_u() const { return n_ + n_ * n_ * parts_of<P>; }

  bool uses_u(const Uses& uses, Index first, Index count) const {
    return uses.any(first_of_u() + first * m_ * parts_of<P>, count * m_ * parts_of<P>);
  }

  std::vector<TieUse> uses_of_runs(const Uses& uses) const {
    std::vector<TieUse> runs(n_);
    for (Index i = 0; i < n_ && has_ties; ++i) {
      TieUse& run = runs[ties_.first_of(i)];
      run.values |= uses.any(i, 1);
      run.vectors |= uses.any(n_ + i * n_ * parts_of<P>, n_ * parts_of<P>) || uses_u(uses, i, 1);
    }
    return runs;
  }

  /// The adjoint of `B`, given `U^*` times that of `U`.
  template <class S, class Z>
  MatrixX<Z> within(const Factors<S>& factors, const Factors<S>& adjoints, const MatrixX<Z>& of_u,
                    const Uses& uses) const {
    const VectorX<S>& s = factors.s;
    const MatrixX<Z> of_v = times(adjoint_of(factors.v), adjoints.v);
    std::vector<double> sizes(n_);
    for (Index j = 0; j < n_; ++j) sizes[j] = size_of(adjoints.u, j, 1) + size_of(adjoints.v, j, 1);
    const std::vector<TieUse> runs = uses_of_runs(uses);
    MatrixX<Z> b(n_, n_);
    for (Index j = 0; j < n_; ++j) {
      for (Index i = 0; i < n_; ++i) {
        const Z left = skew_part(of_u, i, j);
        const Z right = skew_part(of_v, i, j);
        if (!ties_.joins(i, j)) {
          b(i, j) = over_gap(left, right, s[i], s[j]) * 2.0;
          continue;
        }
        const double size = sizes[i] + sizes[j];
        const TieUse run = runs[ties_.first_of(i)];
        // A pair of complex vectors is tied with its own multiples.
        b(i, j) =
            tied_adjoint<Z>(left + right, size, i == j ? TieUse{false, ComplexNumber<Z>} : run);
        if (i == j) b(i, i) += adjoints.s[i];
        if (i == j && !ComplexNumber<Z>) continue;
        if (uses.any(i, 1) != uses.any(j, 1)) b(i, j) += kink<S>(s[j] - s[i]);
        b(i, j) += ties_.is_zero(i) ? tied_adjoint<Z>(left - right, size, run)
                                    : (left - right) / (s[j] + s[i]);
      }
    }
    return b;
  }

  /// The adjoint of `dA V` outside the span of `U`. The columns of `W` are tied with each other,
  /// and with any of `U` whose value is zero.
  template <class S, class Z>
  MatrixX<Z> outside(const Factors<S>& factors, const Factors<S>& adjoints, const MatrixX<Z>& of_u,
                     const Uses& uses) const {
    MatrixX<Z> result = adjoints.u - times(factors.u, of_u);
    result = result - times(factors.w, times(adjoint_of(adjoints.w), factors.u));
    const double further_size = size_of(adjoints.w);
    if (further_size > 0) {
      const MatrixX<P> turn = times(adjoint_of(plain_values(factors.w)), plain_values(adjoints.w));
      if (size_of<P>(turn - adjoint_of(turn)) > cancellation * further_size) result.fill(lost<Z>());
    }
    for (Index j = 0; j < n_; ++j) {
      const double size = size_of(adjoints.u, j, 1) + further_size;
      const TieUse use{uses.any(j, 1), uses_u(uses, j, 1) || uses_u(uses, n_, further_)};
      for (Z& each : std::span(&result(0, j), m_)) {
        each = ties_.is_zero(j) ? tied_adjoint(each, size, use) : each / factors.s[j];
      }
    }
    return result;
  }

  Ties ties_;
  Index m_, n_, further_;
};

}  // namespace leangrad::detail::solvers
/// @endcond
