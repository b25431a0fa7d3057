/// @file
/// Eigen's JacobiSVD and BDCSVD for active numbers. Include leangrad/eigen.hpp.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "leangrad/interop/solvers/singular_system.hpp"

/// @cond
namespace leangrad::detail::solvers {

inline constexpr int thin_vectors = Eigen::ComputeThinU | Eigen::ComputeThinV;
inline constexpr int full_vectors = Eigen::ComputeFullU | Eigen::ComputeFullV;

// Eigen 5 takes the wanted vectors as a template argument, beside the preconditioner.
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
template <int Options>
struct PlainJacobi {
  static constexpr int preconditioner = Options & ~(thin_vectors | full_vectors);
  static constexpr bool has_thin = preconditioner != Eigen::FullPivHouseholderQRPreconditioner;
  template <int Vectors, class P>
  static auto of(const MatrixX<P>& a) {
    return Eigen::JacobiSVD<MatrixX<P>, preconditioner | Vectors>(a);
  }
};

struct PlainDivideAndConquer {
  static constexpr bool has_thin = true;
  template <int Vectors, class P>
  static auto of(const MatrixX<P>& a) {
    return Eigen::BDCSVD<MatrixX<P>, Vectors>(a);
  }
};

using DefaultJacobi = PlainJacobi<0>;
#else
template <int Preconditioner>
struct PlainJacobi {
  static constexpr bool has_thin = Preconditioner != Eigen::FullPivHouseholderQRPreconditioner;
  template <int Vectors, class P>
  static auto of(const MatrixX<P>& a) {
    return Eigen::JacobiSVD<MatrixX<P>, Preconditioner>(a, Vectors);
  }
};

struct PlainDivideAndConquer {
  static constexpr bool has_thin = true;
  template <int Vectors, class P>
  static auto of(const MatrixX<P>& a) {
    return Eigen::BDCSVD<MatrixX<P>>(a, Vectors);
  }
};

using DefaultJacobi = PlainJacobi<Eigen::ColPivHouseholderQRPreconditioner>;
#endif

template <class P>
struct PlainSvd {
  MatrixX<P> u;
  Eigen::VectorXd s;
  MatrixX<P> v;
  Eigen::ComputationInfo info;
};

/// All is NaN if it fails.
template <class Algorithm, class P>
PlainSvd<P> plain_svd(const MatrixX<P>& a, bool is_full) {
  const Index k = std::min(a.rows(), a.cols());
  PlainSvd<P> result{MatrixX<P>::Identity(a.rows(), is_full ? a.rows() : k), Eigen::VectorXd(k),
                     MatrixX<P>::Identity(a.cols(), is_full ? a.cols() : k), Eigen::Success};
  const auto take = [&](const auto& svd) {
    result.info = svd.info();
    if (result.info != Eigen::Success) return;
    result.u = columns_of(svd.matrixU(), 0, result.u.cols());
    result.s = svd.singularValues();
    result.v = columns_of(svd.matrixV(), 0, result.v.cols());
  };
  if (!a.allFinite()) {
    result.info = Eigen::InvalidInput;
  } else if (k > 0) {
    if constexpr (Algorithm::has_thin) {
      if (!is_full) take(Algorithm::template of<thin_vectors>(a));
    }
    if (is_full || !Algorithm::has_thin) take(Algorithm::template of<full_vectors>(a));
  }
  if (result.info != Eigen::Success) {
    result.u.fill(undefined);
    result.s.fill(undefined);
    result.v.fill(undefined);
  }
  return result;
}

/// As split_ties(), for the last `count` singular values, which are zero. Their left vectors may
/// turn into any direction that the other vectors leave.
template <class Algorithm, class Z, class P>
void split_zeros(const MatrixX<Z>& a, const Eigen::VectorXd& s, Index count, MatrixX<P>& u,
                 MatrixX<P>& v) {
  const Index rank = s.size() - count;
  const MatrixX<P> right = columns_of(v, rank, count);
  const MatrixX<P> image = times(direction_of(a), right);
  if (!image.allFinite() ||
      !is_true_tie(plain_values(a), columns_of(u, rank, count), right, s[rank], 0))
    return;

  const auto outside =
      plain_svd<Algorithm, P>(image - times(u, times(adjoint_of(u), image)), false);
  const Index added = (outside.s.array() > cancellation * size_of(image)).count();
  MatrixX<P> left(u.rows(), u.cols() - rank + added);
  left << columns_of(u, rank, u.cols() - rank), columns_of(outside.u, 0, added);
  const auto split = plain_svd<Algorithm, P>(times(adjoint_of(left), image), true);
  u.rightCols(u.cols() - rank) = times(left, columns_of(split.u, 0, u.cols() - rank));
  v.rightCols(count) = times(right, split.v);
}

/// Bases for the spans of the first `rank` singular vectors of `a`, whose values have the
/// decomposition `svd`. Those spans are smooth, whatever ties they have within them.
///
/// `a` takes each into the other. Each step corrects what lies outside, and so makes one more order
/// of derivative right.
template <class Z>
std::pair<MatrixX<Z>, MatrixX<Z>> leading_spans(const MatrixX<Z>& a, const PlainSvd<Plain<Z>>& svd,
                                                Index rank) {
  using Basis = MatrixX<Plain<Z>>;
  const Eigen::VectorXd& s = svd.s;
  const Basis u = columns_of(svd.u, 0, rank), dropped_u = columns_of(svd.u, rank, s.size() - rank);
  const Basis v = columns_of(svd.v, 0, rank), dropped_v = columns_of(svd.v, rank, s.size() - rank);
  const auto outside = [&](const MatrixX<Z>& x, const MatrixX<Z>& from, const MatrixX<Z>& to,
                           const Basis& plain) {
    if (rank == x.rows()) return MatrixX<Z>(MatrixX<Z>::Zero(rank, rank));
    const MatrixX<Z> image = times(x, from);
    return variation<Z>(image - times(to, times(adjoint_of(plain), image)));
  };

  MatrixX<Z> left = u.template cast<Z>();
  MatrixX<Z> right = v.template cast<Z>();
  for (int order = 0; order < order_of<PartOf<Z>>(); ++order) {
    const MatrixX<Z> of_left = scaled_columns(outside(a, right, left, u), s.cwiseInverse());
    const MatrixX<Z> of_right =
        scaled_columns(outside(adjoint_of(a), left, right, v), s.cwiseInverse());
    // A dropped value that is not zero couples the two.
    MatrixX<Z> x = times(adjoint_of(dropped_u), of_left);
    MatrixX<Z> y = times(adjoint_of(dropped_v), of_right);
    for (Index k = 0; k < x.size(); ++k) {
      const double ratio = s[rank + k % x.rows()] / s[k / x.rows()];
      const double gain = are_tied(ratio, 1.0, 0) ? undefined : ratio / (1 - ratio * ratio);
      const Z own = x(k);
      x(k) = (own * ratio + y(k)) * gain;
      y(k) = (y(k) * ratio + own) * gain;
    }
    left += of_left + times(dropped_u, x);
    right += of_right + times(dropped_v, y);
  }
  return {left, right};
}

/// The solution within the right span whose residual has no part in the left one.
template <class Z>
MatrixX<Z> truncated_solution(const MatrixX<Z>& a, const PlainSvd<Plain<Z>>& svd, Index rank,
                              const MatrixX<Z>& b) {
  if (b.rows() != a.rows()) throw_wrong_system(a.rows(), a.cols(), b.rows(), b.cols());
  if (svd.info != Eigen::Success) return MatrixX<Z>::Constant(a.cols(), b.cols(), Z(undefined));
  const auto [left, right] = leading_spans(a, svd, rank);
  const Eigen::VectorXd inverses = svd.s.cwiseInverse();
  const MatrixX<Z> inverse = adjoint_of(scaled_columns(left, inverses));
  MatrixX<Z> weights = times(plain_values(inverse), plain_values(b)).template cast<Z>();
  for (int order = 0; order < order_of<PartOf<Z>>(); ++order) {
    weights += variation(times(inverse, MatrixX<Z>(b - times(a, times(right, weights)))));
  }
  return times(right, weights);
}

template <class Derived, class Algorithm>
class SvdSolver : public Eigen::SVDBase<Derived> {
  using Z = typename Eigen::SVDBase<Derived>::Scalar;
  using P = Plain<Z>;

 public:
  SvdSolver() = default;
  SvdSolver(Index rows, Index columns, unsigned options = 0) : options_(options) {
    this->allocate(rows, columns, options);
  }
  template <class A>
  explicit SvdSolver(const Eigen::EigenBase<A>& a, unsigned options = 0) : options_(options) {
    decompose(a.derived());
  }

  template <class A>
  Derived& compute(const Eigen::EigenBase<A>& a, unsigned options) {
    options_ = options;
    return compute(a);
  }
  template <class A>
  Derived& compute(const Eigen::EigenBase<A>& a) {
    decompose(a.derived());
    return this->derived();
  }

  template <class B>
  Eigen::Solve<Derived, B> solve(const Eigen::MatrixBase<B>& b) const {
    if (!this->m_isInitialized) throw_not_computed(SingularSystem<P>::name);
    return {this->derived(), b.derived()};
  }

  template <class B, class X>
  void _solve_impl(const B& b, X& x) const {
    x = truncated_solution<Z>(a_, plain_, this->rank(), b.template cast<Z>());
  }

 private:
  template <class A>
  void decompose(const A& given) {
    a_ = given;
    this->allocate(a_.rows(), a_.cols(), options_);
    const bool is_wide = a_.rows() < a_.cols();
    const bool is_full = is_wide ? this->m_computeFullV : this->m_computeFullU;
    plain_ = plain_svd<Algorithm, P>(plain_values(a_), is_full);
    this->m_info = plain_.info;
    this->m_nonzeroSingularValues = (plain_.s.array() != 0).count();
    if (is_wide) {
      differentiate(adjoint_of(a_), plain_.v, plain_.u, this->computeV(), this->computeU(),
                    this->m_matrixV, this->m_matrixU);
    } else {
      differentiate(a_, plain_.u, plain_.v, this->computeU(), this->computeV(), this->m_matrixU,
                    this->m_matrixV);
    }
    this->m_isInitialized = true;
  }

  /// For a matrix that is not wide.
  void differentiate(const MatrixX<Z>& a, MatrixX<P> u, MatrixX<P> v, bool wants_u, bool wants_v,
                     auto& active_u, auto& active_v) {
    const Index n = a.cols();
    const SingularSystem<P> problem(plain_.s, a.rows(), u.cols() - n);
    if constexpr (std::is_same_v<PartOf<Z>, Dual>) {
      if (problem.has_ties) split_ties(problem.ties(), a, plain_.s, u, v);
      if (problem.tied_zeros() > 0) split_zeros<Algorithm>(a, plain_.s, problem.tied_zeros(), u, v);
    }
    const std::vector<double> values = listed<double>(plain_.s, v, u);
    const std::size_t count = wants_u ? values.size() : n + (wants_v ? v.size() * parts_of<Z> : 0);
    const auto outputs = implicit_outputs(problem, listed<PartOf<Z>>(a), values, count);
    PartReader<PartOf<Z>> reader(outputs);
    this->m_singularValues = reader.vector(n);
    const MatrixX<Z> right = reader.template matrix<Z>(n, n);
    if (wants_v) active_v = right;
    if (wants_u) active_u = reader.template matrix<Z>(u.rows(), u.cols());
  }

  MatrixX<Z> a_;
  PlainSvd<P> plain_;
  unsigned options_ = 0;
};

}  // namespace leangrad::detail::solvers

namespace Eigen {

template <leangrad::detail::AnyActive Given, int Options>
class JacobiSVD<Given, Options>
    : public leangrad::detail::solvers::SvdSolver<JacobiSVD<Given, Options>,
                                                  leangrad::detail::solvers::PlainJacobi<Options>> {
 public:
  using leangrad::detail::solvers::SvdSolver<
      JacobiSVD, leangrad::detail::solvers::PlainJacobi<Options>>::SvdSolver;
};

#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
template <leangrad::detail::AnyActive Given, int Options>
class BDCSVD<Given, Options> : public leangrad::detail::solvers::SvdSolver<
                                   BDCSVD<Given, Options>,
#else
template <leangrad::detail::AnyActive Given>
class BDCSVD<Given> : public leangrad::detail::solvers::SvdSolver<
                          BDCSVD<Given>,
#endif
                                   leangrad::detail::solvers::PlainDivideAndConquer> {
 public:
  using leangrad::detail::solvers::SvdSolver<
      BDCSVD, leangrad::detail::solvers::PlainDivideAndConquer>::SvdSolver;

  void setSwitchSize(int /*size*/) {}  // It would change only the speed.
};

}  // namespace Eigen
/// @endcond
