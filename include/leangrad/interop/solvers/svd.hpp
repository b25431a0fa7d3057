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
    constexpr int fewest = Algorithm::has_thin ? thin_vectors : full_vectors;
    is_full ? take(Algorithm::template of<full_vectors>(a))
            : take(Algorithm::template of<fewest>(a));
  }
  if (result.info != Eigen::Success) {
    result.u.fill(undefined);
    result.s.fill(undefined);
    result.v.fill(undefined);
  }
  return result;
}

/// A basis for the first `rank` right singular vectors of `a`, whose values have the
/// decomposition `s` and `v`. Their span is smooth, whatever ties it has within it.
///
/// Each step corrects the part of `A^* A W` that lies outside that span, and makes one more order
/// of derivative right.
template <class Z>
MatrixX<Z> leading_span(const MatrixX<Z>& a, const Eigen::VectorXd& s, const MatrixX<Plain<Z>>& v,
                        Index rank) {
  const MatrixX<Plain<Z>> kept = columns_of(v, 0, rank);
  const MatrixX<Plain<Z>> dropped = columns_of(v, rank, s.size() - rank);
  MatrixX<Z> basis = kept.template cast<Z>();
  for (int order = 0; order < order_of<PartOf<Z>>() && rank < a.cols(); ++order) {
    const MatrixX<Z> image = times(adjoint_of(a), times(a, basis));
    const MatrixX<Z> residual = variation<Z>(image - times(basis, times(adjoint_of(kept), image)));
    MatrixX<Z> along = times(adjoint_of(dropped), residual);
    for (Index j = 0; j < rank; ++j) {
      for (Index i = 0; i < along.rows(); ++i) {
        const double small = s[rank + i];
        along(i, j) *=
            are_tied(s[j], small, 0) ? undefined : small * small / (s[j] * s[j] - small * small);
      }
    }
    basis += scaled_columns<Z>(residual + times(dropped, along), s.cwiseAbs2().cwiseInverse());
  }
  return basis;
}

/// Least squares within that span. Its scaled basis makes the normal equations nearly the identity.
template <class Z>
MatrixX<Z> truncated_solution(const MatrixX<Z>& a, const MatrixX<Plain<Z>>& u,
                              const Eigen::VectorXd& s, const MatrixX<Plain<Z>>& v, Index rank,
                              const MatrixX<Z>& b) {
  if (b.rows() != a.rows()) throw_wrong_system(a.rows(), a.cols(), b.rows(), b.cols());
  if (!s.allFinite()) return MatrixX<Z>::Constant(a.cols(), b.cols(), Z(undefined));
  const Eigen::VectorXd inverses = s.cwiseInverse();
  const MatrixX<Plain<Z>> values =
      times(scaled_columns(columns_of(v, 0, rank), inverses),
            times(adjoint_of(columns_of(u, 0, rank)), plain_values(b)));
  if (rank == 0) return values.template cast<Z>();
  const MatrixX<Z> basis = scaled_columns(leading_span(a, s, v, rank), inverses);
  const MatrixX<Z> image = times(a, basis);
  const MatrixX<Z> adjoint = adjoint_of(image);
  const MatrixX<Z> weights = times(adjoint, image).partialPivLu().solve(times(adjoint, b));
  return with_values(times(basis, weights), values);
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
    x = truncated_solution<Z>(a_, plain_.u, plain_.s, plain_.v, this->rank(), b.template cast<Z>());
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
      const MatrixX<P> direction = problem.has_ties ? direction_of(a) : MatrixX<P>();
      problem.ties().for_each_run([&](Index first, Index count) {
        split_tie<P>(-direction, first, count, u, v);  // Singular values descend.
      });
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
