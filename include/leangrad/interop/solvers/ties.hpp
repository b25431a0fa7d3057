/// @file
/// What the rules for eigenvectors and singular vectors do where values are equal. Nothing here is
/// public.
///
/// Two vectors turn into each other at a rate that has the gap between their values as its divisor.
/// At a tie that term is left out if the result cannot depend on it, and is NaN otherwise.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "leangrad/interop/eigen_zeros.hpp"
#include "leangrad/interop/solvers/parts.hpp"

/// @cond
namespace leangrad::detail::solvers {

/// A gap this small beside its own two values would leave a quotient fewer than seven digits.
inline constexpr double least_relative_gap = 1e-9;
/// Rounding alone may make a gap this small beside the largest value.
inline constexpr double rounding_gap = 1e-13;
/// A numerator this small beside its terms is zero but for rounding.
inline constexpr double cancellation = 1e-11;

template <class P>
bool are_tied(const P& a, const P& b, double largest) {
  return std::abs(a - b) <=
         std::max(least_relative_gap * std::max(std::abs(a), std::abs(b)), rounding_gap * largest);
}

/// Sorted values, in runs of tied ones.
class Ties {
 public:
  explicit Ties(const Eigen::VectorXd& values) {
    const double largest = values.size() > 0 ? values.cwiseAbs().maxCoeff() : 0;
    for (Index i = 0; i < values.size(); ++i) {
      const bool joins = i > 0 && are_tied(values[i - 1], values[i], largest);
      firsts_.push_back(joins ? firsts_.back() : i);
      any_ = any_ || joins;
    }
    if (values.size() > 0 && are_tied(values[values.size() - 1], 0.0, largest)) {
      zeros_ = firsts_.back();
    }
  }

  bool any() const { return any_; }
  Index first_of(Index i) const { return firsts_[i]; }
  bool joins(Index i, Index j) const { return firsts_[i] == firsts_[j]; }
  /// For singular values, which descend.
  bool is_zero(Index i) const { return zeros_ >= 0 && i >= zeros_; }
  std::size_t heap_bytes() const { return firsts_.capacity() * sizeof(Index); }

  /// Calls `visit(first, count)` for each run of two or more.
  template <class Visit>
  void for_each_run(Visit visit) const {
    for (auto first = firsts_.begin(); first != firsts_.end();) {
      const auto end = std::upper_bound(first, firsts_.end(), *first);
      if (end - first > 1) visit(*first, end - first);
      first = end;
    }
  }

 private:
  std::vector<Index> firsts_;
  Index zeros_ = -1;
  bool any_ = false;
};

/// What a result depends on, of one run of tied values.
struct TieUse {
  bool values = false, vectors = false;
};

/// Reads which of a problem's outputs are used. Those that it does not have are not.
class Uses {
 public:
  explicit Uses(const std::vector<bool>& used) : used_(used) {}

  bool any(std::size_t first, std::size_t count) const {
    for (std::size_t i = first; i < std::min(first + count, used_.size()); ++i) {
      if (used_[i]) return true;
    }
    return false;
  }

 private:
  const std::vector<bool>& used_;
};

/// The term that has a zero divisor, in a backward pass. `size` is that of the numerator's terms.
template <class Z>
Z tied_adjoint(const Z& numerator, double size, TieUse use) {
  const bool vanishes = !use.values && std::abs(plain_value(numerator)) <= cancellation * size;
  return !use.vectors || vanishes ? Z(0) : lost<Z>();
}

/// A result that uses one of two tied values and not the other has a kink there. This is a zero
/// whose derivative says so.
template <class S>
S kink([[maybe_unused]] const S& gap) {
  if constexpr (Active<S>) {
    return without_derivative_in(gap, S());
  } else {
    return 0;
  }
}

/// The largest part of a number. That of a derivative on a stream is not known yet.
template <class Z>
double largest_part(const Z& z) {
  if constexpr (ComplexNumber<Z>) {
    return std::max(largest_part(z.real()), largest_part(z.imag()));
  } else if constexpr (!Active<Z>) {
    return std::abs(z);
  } else if constexpr (is_taped<Z>) {
    return ChainRule<Z>::varies(z) ? HUGE_VAL : largest_part(inner(z));
  } else {
    double largest = largest_part(inner(z));
    for (std::size_t k = 0; k < ChainRule<Z>::width; ++k) {
      largest = std::max(largest, largest_part(ChainRule<Z>::tangent(z, k)));
    }
    return largest;
  }
}

/// The term that has a zero divisor, in a forward pass, which cannot know how it will be used.
template <class Z>
Z tied_tangent(const Z& numerator, double size) {
  return largest_part(numerator) <= cancellation * size ? Z(0) : lost<Z>();
}

/// The direction along which a matrix of Dual varies.
template <class Z>
MatrixX<Plain<Z>> direction_of(const MatrixX<Z>& a) {
  std::vector<double> tangents;
  for (const Dual& part : listed<Dual>(a)) {
    tangents.push_back(ChainRule<Jet<double>>::tangent(inner(part)));
  }
  return PartReader<double>(tangents).matrix<Plain<Z>>(a.rows(), a.cols());
}

/// Whether some tied values are equal but for their own rounding. Those of a badly scaled matrix
/// may be far apart, and only small beside the largest.
template <class P>
bool is_true_tie(const MatrixX<P>& a, const MatrixX<P>& left, const MatrixX<P>& right, double first,
                 double last) {
  const auto magnitudes = [](const MatrixX<P>& x) -> Eigen::MatrixXd { return x.cwiseAbs(); };
  const double terms =
      size_of(times(adjoint_of(magnitudes(left)), magnitudes(a), magnitudes(right)));
  return are_tied(first, last, terms);
}

/// Turns the vectors of each tie of `a` to the basis in which its direction splits their values.
/// Along that direction all is then smooth, so a Dual has second derivatives.
template <class Z, class P>
void split_ties(const Ties& ties, const MatrixX<Z>& a, const Eigen::VectorXd& values,
                MatrixX<P>& left, MatrixX<P>& right) {
  const MatrixX<P> direction = direction_of(a);
  const MatrixX<P> plain = plain_values(a);
  ties.for_each_run([&](Index first, Index count) {
    const MatrixX<P> u = columns_of(left, first, count);
    const MatrixX<P> v = columns_of(right, first, count);
    MatrixX<P> block = times(adjoint_of(u), direction, v);
    if (!block.allFinite() || !is_true_tie(plain, u, v, values[first], values[first + count - 1]))
      return;
    block += adjoint_of(block);
    const MatrixX<P> basis = Eigen::SelfAdjointEigenSolver<MatrixX<P>>(block).eigenvectors();
    left.middleCols(first, count) = times(u, basis);
    right.middleCols(first, count) = times(v, basis);
  });
}

/// Whether a backward pass in active numbers would read a tie that has not been split. Its vectors
/// then have tangents of NaN, which a cotangent of zero would hide.
template <class S>
bool reads_unsplit_tie(std::span<const S> outputs, const std::vector<TieUse>& runs,
                       bool uses_vectors) {
  const bool reads = uses_vectors || std::ranges::any_of(runs, &TieUse::values);
  return Active<S> && reads &&
         !std::ranges::all_of(outputs, [](const S& y) { return is_bounded(y); });
}

}  // namespace leangrad::detail::solvers
/// @endcond
