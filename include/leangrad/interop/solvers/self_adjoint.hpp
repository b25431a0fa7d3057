/// @file
/// Eigen's SelfAdjointEigenSolver for active numbers. Include leangrad/eigen.hpp.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "leangrad/interop/solvers/sylvester.hpp"
#include "leangrad/interop/solvers/ties.hpp"

/// @cond
namespace leangrad::detail::solvers {

/// Its inputs are the lower triangle of `A`. Its outputs are the eigenvalues `w`, and then `V`.
///
/// For `B = V^* dA V`, `dw` is the diagonal of `B`, and `dV` is `V` times `B_ij / (w_j - w_i)`.
template <class P>
class Eigensystem {
 public:
  explicit Eigensystem(const Eigen::VectorXd& values) : ties_(values), n_(values.size()) {
    has_ties = ties_.any();
  }

  const Ties& ties() const { return ties_; }

  template <class S>
  void push(Solved<S> at, std::span<const S> dx, std::span<S> dy) const {
    using Z = Like<P, S>;
    PartReader solved(at.y);
    const VectorX<S> w = solved.vector(n_);
    const MatrixX<Z> v = solved.template matrix<Z>(n_, n_);
    MatrixX<Z> b = times(adjoint_of(v), unpacked_lower<Z>(dx, n_), v);
    PartWriter writer(dy.begin());
    for (Index i = 0; i < n_; ++i) writer << Eigen::numext::real(b(i, i));
    if (std::cmp_equal(dy.size(), n_)) return;
    const double size = size_of(b);
    for (Index j = 0; j < n_; ++j) {
      for (Index i = 0; i < n_; ++i) {
        b(i, j) = i == j              ? Z(0)
                  : ties_.joins(i, j) ? tied_tangent(b(i, j), size)
                                      : b(i, j) / (w[j] - w[i]);
      }
    }
    writer << times(v, b);
  }

  template <class S>
  void pull(Solved<S> at, std::span<const S> dy, const std::vector<bool>& used,
            std::span<S> dx) const {
    using Z = Like<P, S>;
    PartReader solved(at.y);
    const VectorX<S> w = solved.vector(n_);
    const MatrixX<Z> v = solved.template matrix<Z>(n_, n_);
    PartReader adjoints(dy);
    const VectorX<S> dw = adjoints.vector(n_);
    MatrixX<Z> m = MatrixX<Z>::Zero(n_, n_);
    if (!adjoints.is_done()) m = times(adjoint_of(v), adjoints.template matrix<Z>(n_, n_));
    std::vector<double> sizes(n_);
    for (Index j = 0; j < n_; ++j) sizes[j] = size_of(m, j, 1);
    const Uses uses(used);
    const std::vector<TieUse> runs = uses_of_runs(uses);
    if (has_ties && reads_unsplit_tie(at.y, runs, uses.any(n_, dy.size()))) {
      std::ranges::fill(dx, lost<S>());
      return;
    }

    MatrixX<Z> b(n_, n_);
    for (Index j = 0; j < n_; ++j) {
      for (Index i = 0; i < n_; ++i) {
        const Z skew = (m(i, j) - Eigen::numext::conj(m(j, i))) * 0.5;
        if (i == j) {
          // A complex vector is tied with its own multiples.
          b(i, i) = dw[i] + (ComplexNumber<Z> ? tied_adjoint(skew, sizes[i], {false, true}) : Z(0));
        } else if (ties_.joins(i, j)) {
          b(i, j) = tied_adjoint(skew, sizes[i] + sizes[j], runs[ties_.first_of(i)]);
          if (uses.any(i, 1) != uses.any(j, 1)) b(i, j) += kink<S>(w[j] - w[i]);
        } else {
          b(i, j) = skew / (w[j] - w[i]);
        }
      }
    }
    write_lower_adjoint(times(v, b, adjoint_of(v)), dx);
  }

  std::size_t heap_bytes() const { return ties_.heap_bytes(); }

  static constexpr auto name = "SelfAdjointEigenSolver";
  static constexpr bool reads_outputs = true;
  bool has_ties;

 private:
  std::vector<TieUse> uses_of_runs(const Uses& uses) const {
    std::vector<TieUse> runs(has_ties ? n_ : 0);
    const std::size_t column = n_ * parts_of<P>;
    ties_.for_each_run([&](Index first, Index count) {
      runs[first] = {uses.any(first, count), uses.any(n_ + first * column, count * column)};
    });
    return runs;
  }

  Ties ties_;
  Index n_;
};

}  // namespace leangrad::detail::solvers

namespace Eigen {

template <leangrad::detail::AnyActive Given>
class SelfAdjointEigenSolver<Given> {
  using Z = typename Given::Scalar;
  using P = leangrad::detail::solvers::Plain<Z>;
  using PlainSolver = SelfAdjointEigenSolver<MatrixX<P>>;

 public:
  using MatrixType = Given;
  using Scalar = Z;
  using RealScalar = leangrad::detail::PartOf<Z>;
  using Index = Eigen::Index;
  static constexpr int Size = Given::RowsAtCompileTime, Options = Given::Options;
  static constexpr int ColsAtCompileTime = Given::ColsAtCompileTime;
  static constexpr int MaxColsAtCompileTime = Given::MaxColsAtCompileTime;
  static constexpr int m_maxIterations = PlainSolver::m_maxIterations;
  using EigenvectorsType =
      Matrix<Z, Size, Size, ColMajor, MaxColsAtCompileTime, MaxColsAtCompileTime>;
  using RealVectorType = typename internal::plain_col_type<Given, RealScalar>::type;
  using TridiagonalizationType = Tridiagonalization<Given>;
  using SubDiagonalType = typename TridiagonalizationType::SubDiagonalType;

  SelfAdjointEigenSolver() = default;
  explicit SelfAdjointEigenSolver(Index /*size*/) {}
  template <class A>
  explicit SelfAdjointEigenSolver(const EigenBase<A>& a, int options = ComputeEigenvectors) {
    compute(a, options);
  }

  template <class A>
  SelfAdjointEigenSolver& compute(const EigenBase<A>& a, int options = ComputeEigenvectors) {
    const MatrixX<P> values = read(a.derived());
    return adopt(values.size() > 0 ? PlainSolver(values) : PlainSolver(), options);
  }

  // The closed form cannot tell a tie, as it loses half its digits there. It gives only the signs.
  SelfAdjointEigenSolver& computeDirect(const Given& a, int options = ComputeEigenvectors) {
    if constexpr ((Size != 2 && Size != 3) || NumTraits<Z>::IsComplex) {
      return compute(a, options);
    } else {
      const Matrix<P, Size, Size> values = read(a);
      const MatrixX<P> signs =
          SelfAdjointEigenSolver<Matrix<P, Size, Size>>().computeDirect(values).eigenvectors();
      return adopt(PlainSolver(values), options, signs);
    }
  }

  SelfAdjointEigenSolver& computeFromTridiagonal(const RealVectorType& diagonal,
                                                 const SubDiagonalType& below,
                                                 int options = ComputeEigenvectors) {
    MatrixX<Z> a = diagonal.template cast<Z>().asDiagonal();
    if (a.rows() > 1) a.diagonal(-1) = below.template cast<Z>();
    const MatrixX<P> values = read(a);
    if (a.rows() < 2) return compute(a, options);
    return adopt(
        PlainSolver().computeFromTridiagonal(values.diagonal().real(), values.diagonal(-1).real()),
        options);
  }

  const RealVectorType& eigenvalues() const { return m_eivalues; }
  const EigenvectorsType& eigenvectors() const {
    if (!has_vectors_) leangrad::detail::solvers::throw_no_vectors(Problem::name);
    return m_eivec;
  }
  ComputationInfo info() const { return m_info; }

  Given operatorSqrt() const { return root(false); }
  Given operatorInverseSqrt() const { return root(true); }

 protected:
  // GeneralizedSelfAdjointEigenSolver names these.
  EigenvectorsType m_eivec;
  RealVectorType m_eivalues;
  ComputationInfo m_info = InvalidInput;

 private:
  using Problem = leangrad::detail::solvers::Eigensystem<P>;

  /// Keeps the lower triangle, and gives the values.
  template <class A>
  MatrixX<P> read(const A& given) {
    using namespace leangrad::detail::solvers;
    require_square(Problem::name, given);
    MatrixX<Z> a;
    if constexpr (requires { given.template triangularView<Lower>(); }) {
      a = given.template triangularView<Lower>();
    } else {
      a = given;
    }
    lower_ = listed<RealScalar>(packed_lower(a));
    size_ = a.rows();
    return plain_values(a);
  }

  SelfAdjointEigenSolver& adopt(const PlainSolver& solver, int options,
                                const MatrixX<P>& signs = {}) {
    using namespace leangrad::detail::solvers;
    const Index n = size_;
    m_info = n > 0 ? solver.info() : Success;
    VectorXd w = VectorXd::Constant(n, undefined);
    MatrixX<P> v = MatrixX<P>::Constant(n, n, undefined);
    if (n > 0 && m_info == Success) {
      w = solver.eigenvalues();
      v = solver.eigenvectors();
    }
    for (Index j = 0; j < signs.cols(); ++j) {
      if (numext::real(v.col(j).dot(signs.col(j))) < 0) v.col(j) *= -1;
    }
    const Problem problem(w);
    if constexpr (std::is_same_v<RealScalar, leangrad::Dual>) {
      if (problem.has_ties) split_ties(problem.ties(), unpacked_lower<Z>(lower_, n), w, v, v);
    }

    has_vectors_ = (options & ComputeEigenvectors) != 0;
    const std::vector<double> values = listed<double>(w, v);
    const auto outputs = leangrad::detail::implicit_outputs(problem, lower_, values,
                                                            has_vectors_ ? values.size() : n);
    PartReader<RealScalar> reader(outputs);
    m_eivalues = reader.vector(n);
    if (has_vectors_) m_eivec = reader.template matrix<Z>(n, n);
    vectors_ = std::move(v);
    return *this;
  }

  Given root(bool is_inverse) const {
    using namespace leangrad::detail::solvers;
    const Index n = size_;
    VectorXd roots = plain_values(MatrixX<RealScalar>(m_eivalues)).cwiseSqrt();
    if (is_inverse) roots = roots.cwiseInverse();
    // GeneralizedSelfAdjointEigenSolver has changed the vectors, so this is no root of a matrix.
    if (plain_values(MatrixX<Z>(eigenvectors())) != vectors_) {
      const RealVectorType scales = m_eivalues.cwiseSqrt();
      const MatrixX<Z> scaled =
          m_eivec * (is_inverse ? scales.cwiseInverse().eval() : scales).asDiagonal();
      return times(scaled, adjoint_of<Z>(m_eivec));
    }
    const std::vector<double> values =
        listed<double>(times(scaled_columns(vectors_, roots), adjoint_of(vectors_)));
    const MatrixRoot<P> problem{{vectors_, roots, false}, n, is_inverse};
    const auto outputs = leangrad::detail::implicit_outputs(problem, lower_, values, values.size());
    return PartReader<RealScalar>(outputs).template matrix<Z>(n, n);
  }

  std::vector<RealScalar> lower_;
  MatrixX<P> vectors_;
  Index size_ = 0;
  bool has_vectors_ = false;
};

}  // namespace Eigen
/// @endcond
