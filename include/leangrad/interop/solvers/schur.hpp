/// @file
/// Eigen's Schur and QZ decompositions for active numbers, on which its solvers for matrices that
/// are not self-adjoint are built. Include leangrad/eigen.hpp.
///
/// The factors are found in `double`, and then corrected in active numbers. That leaves their
/// values as they are, and each correction makes one more order of derivative right.
#pragma once

#include <complex>
#include <vector>

#include "leangrad/interop/solvers/svd.hpp"
#include "leangrad/interop/solvers/ties.hpp"

/// @cond
namespace leangrad::detail::solvers {

/// A block of a Schur form's diagonal. A real one of size 2 has two complex eigenvalues.
struct DiagonalBlock {
  Index first, size;
  Index end() const { return first + size; }
};

template <class P>
std::vector<DiagonalBlock> diagonal_blocks(const MatrixX<P>& t) {
  std::vector<DiagonalBlock> blocks;
  for (Index i = 0; i < t.rows(); i = blocks.back().end()) {
    blocks.push_back({i, i + 1 < t.rows() && t(i + 1, i) != 0.0 ? 2 : 1});
  }
  return blocks;
}

template <class P>
void require_distinct(const char* solver, const MatrixX<P>& t,
                      const std::vector<DiagonalBlock>& blocks) {
  std::vector<std::complex<double>> eigenvalues;
  const double largest = t.norm();
  for (const auto [i, size] : blocks) {
    std::complex<double> own = t(i, i);
    if (size == 2) {
      const std::complex<double> half = (t(i, i) - t(i + 1, i + 1)) / 2.0;
      own += std::sqrt(half * half + t(i, i + 1) * t(i + 1, i)) - half;
      own.imag(std::abs(own.imag()));
    }
    for (const std::complex<double>& other : eigenvalues) {
      if (are_tied(own, other, largest)) throw_tied_schur(solver);
    }
    eigenvalues.push_back(own);
  }
}

template <class Z>
MatrixX<Z> block_of(const MatrixX<Z>& x, DiagonalBlock rows, DiagonalBlock columns) {
  return x.block(rows.first, columns.first, rows.size, columns.size);
}

/// The solution of `A X - X B = C`, for blocks of a Schur form.
template <class P, class Z>
MatrixX<Z> solve_for_block(const MatrixX<P>& a, const MatrixX<P>& b, MatrixX<Z> c) {
  const Index m = a.rows();
  MatrixX<P> operation = MatrixX<P>::Zero(c.size(), c.size());
  for (Index k = 0; k < c.size(); ++k) {
    for (Index i = 0; i < m; ++i) operation(k, k / m * m + i) += a(k % m, i);
    for (Index j = 0; j < b.rows(); ++j) operation(k, j * m + k % m) -= b(j, k / m);
  }
  c.resize(c.size(), 1);
  c = times(MatrixX<P>(operation.inverse()), c);
  c.resize(m, b.rows());
  return c;
}

/// The Schur vectors of `a`, whose values have the vectors `q` and the form `t`.
///
/// Turning them by `I + K - K^*` adds `T K - K T` to the part of the form below its blocks.
template <class Z>
MatrixX<Z> schur_vectors(const char* solver, const MatrixX<Z>& a, const MatrixX<Plain<Z>>& q,
                         const MatrixX<Plain<Z>>& t, const std::vector<DiagonalBlock>& blocks) {
  using P = Plain<Z>;
  const Index n = a.rows();
  MatrixX<Z> vectors = q.template cast<Z>();
  if (!any_derivative(a)) return vectors;
  require_distinct(solver, t, blocks);
  for (int order = 0; order < order_of<PartOf<Z>>(); ++order) {
    if (order > 0) vectors -= times(vectors, variation(times(adjoint_of(vectors), vectors))) * 0.5;
    const MatrixX<Z> residual = variation(times(adjoint_of(vectors), a, vectors));
    MatrixX<Z> k = MatrixX<Z>::Zero(n, n);
    for (auto column = blocks.begin(); column != blocks.end(); ++column) {
      const DiagonalBlock left{0, column->first};
      for (auto row = blocks.end() - 1; row != column; --row) {
        const DiagonalBlock below{row->end(), n - row->end()};
        k.block(row->first, column->first, row->size, column->size) =
            solve_for_block<P, Z>(block_of(t, *row, *row), block_of(t, *column, *column),
                                  times(block_of(k, *row, left), block_of(t, left, *column)) -
                                      times(block_of(t, *row, below), block_of(k, below, *column)) -
                                      block_of(residual, *row, *column));
      }
    }
    vectors += times(vectors, MatrixX<Z>(k - adjoint_of(k)));
  }
  return vectors;
}

/// The values `t` with the derivatives of `x`, but for constant zeros below the blocks.
template <class Z>
MatrixX<Z> block_triangle(MatrixX<Z> x, const MatrixX<Plain<Z>>& t,
                          const std::vector<DiagonalBlock>& blocks) {
  for (const DiagonalBlock block : blocks) {
    x.block(block.end(), block.first, x.rows() - block.end(), block.size).setZero();
  }
  return with_values(std::move(x), t);
}

/// `Solver` is Eigen's for plain numbers, and `Factor` is the type of the active results.
template <class Derived, class Solver, class Given, class Factor>
class SchurSolver {
  using Z = typename Factor::Scalar;

 public:
  using MatrixType = Given;
  using Scalar = typename Given::Scalar;
  using RealScalar = PartOf<Scalar>;
  using ComplexScalar = std::complex<RealScalar>;
  using Index = Eigen::Index;

  explicit SchurSolver(Index /*size*/ = 0) {}
  template <class A>
  explicit SchurSolver(const Eigen::EigenBase<A>& a, bool /*computes_u*/ = true) {
    decompose(a.derived());
  }

  template <class A>
  Derived& compute(const Eigen::EigenBase<A>& a, bool /*computes_u*/ = true) {
    decompose(a.derived());
    return static_cast<Derived&>(*this);
  }

  template <class Hessenberg, class Orthogonal>
  Derived& computeFromHessenberg(const Hessenberg& h, const Orthogonal& q, bool computes_u = true) {
    decompose(h);
    if (computes_u) u_ = times<Z, Z>(MatrixX<Scalar>(q).template cast<Z>(), u_);
    return static_cast<Derived&>(*this);
  }

  const Factor& matrixU() const { return u_; }
  const Factor& matrixT() const { return t_; }
  Eigen::ComputationInfo info() const { return info_; }

  Derived& setMaxIterations(Index iterations) {
    most_iterations_ = iterations;
    return static_cast<Derived&>(*this);
  }
  Index getMaxIterations() const { return most_iterations_; }

 private:
  void decompose(const MatrixX<Scalar>& given) {
    require_square(Derived::name, given);
    const MatrixX<Z>& a = given.template cast<Z>();
    Solver solver;
    solver.setMaxIterations(most_iterations_);
    info_ = a.size() > 0 ? solver.compute(plain_values(given)).info() : Eigen::Success;
    if (a.size() == 0 || info_ != Eigen::Success) {
      u_ = t_ = Factor::Constant(a.rows(), a.cols(), Z(undefined));
      return;
    }
    const MatrixX<Plain<Z>>& t = solver.matrixT();
    const std::vector<DiagonalBlock> blocks = diagonal_blocks(t);
    const MatrixX<Z> u = schur_vectors(Derived::name, a, solver.matrixU(), t, blocks);
    t_ = block_triangle(times(adjoint_of(u), a, u), t, blocks);
    u_ = u;
  }

  Factor u_, t_;
  Eigen::ComputationInfo info_ = Eigen::InvalidInput;
  Index most_iterations_ = -1;
};

template <class Given, class Z>
using MatrixLike =
    Eigen::Matrix<Z, Given::RowsAtCompileTime, Given::ColsAtCompileTime, Given::Options,
                  Given::MaxRowsAtCompileTime, Given::MaxColsAtCompileTime>;

template <class Given>
using RealSchurBase =
    SchurSolver<Eigen::RealSchur<Given>, Eigen::RealSchur<MatrixX<Plain<typename Given::Scalar>>>,
                Given, Given>;

template <class Given>
using ComplexFactor = MatrixLike<Given, std::complex<PartOf<typename Given::Scalar>>>;

template <class Given>
using ComplexSchurBase = SchurSolver<Eigen::ComplexSchur<Given>,
                                     Eigen::ComplexSchur<MatrixX<Plain<typename Given::Scalar>>>,
                                     Given, ComplexFactor<Given>>;

}  // namespace leangrad::detail::solvers

namespace Eigen {

template <leangrad::detail::AnyActive Given>
class RealSchur<Given> : public leangrad::detail::solvers::RealSchurBase<Given> {
 public:
  using leangrad::detail::solvers::RealSchurBase<Given>::RealSchurBase;
  static constexpr auto name = "RealSchur";
};

template <leangrad::detail::AnyActive Given>
class ComplexSchur<Given> : public leangrad::detail::solvers::ComplexSchurBase<Given> {
 public:
  using leangrad::detail::solvers::ComplexSchurBase<Given>::ComplexSchurBase;
  using ComplexMatrixType = leangrad::detail::solvers::ComplexFactor<Given>;
  static constexpr auto name = "ComplexSchur";
};

// A = Q S Z and B = Q T Z. So the rows of Z are Schur vectors of B^-1 A, and Q T is a QR
// factorisation of B Z^T.
template <leangrad::detail::AnyActive Given>
class RealQZ<Given> {
  using T = typename Given::Scalar;
  using PlainMatrix = MatrixX<leangrad::detail::solvers::Plain<T>>;

 public:
  using MatrixType = Given;
  using Scalar = T;
  using ComplexScalar = std::complex<T>;
  using Index = Eigen::Index;

  explicit RealQZ(Index /*size*/ = 0) {}
  RealQZ(const Given& a, const Given& b, bool /*computes_q_and_z*/ = true) { compute(a, b); }

  RealQZ& compute(const Given& a, const Given& b, bool /*computes_q_and_z*/ = true) {
    using namespace leangrad::detail::solvers;
    require_square("RealQZ", a);
    if (b.rows() != a.rows() || b.cols() != a.cols()) {
      leangrad::detail::throw_wrong_system(a.rows(), a.cols(), b.rows(), b.cols());
    }
    plain_.compute(plain_values(MatrixX<T>(a)), plain_values(MatrixX<T>(b)));
    q_ = plain_.matrixQ().template cast<T>();
    z_ = plain_.matrixZ().template cast<T>();
    s_ = plain_.matrixS().template cast<T>();
    t_ = plain_.matrixT().template cast<T>();
    if (info() != Success) {
      for (Given* factor : {&q_, &z_, &s_, &t_}) factor->fill(undefined);
    } else if (any_derivative<T>(a) || any_derivative<T>(b)) {
      differentiate(a, b);
    }
    return *this;
  }

  const Given& matrixQ() const { return q_; }
  const Given& matrixZ() const { return z_; }
  const Given& matrixS() const { return s_; }
  const Given& matrixT() const { return t_; }
  ComputationInfo info() const { return plain_.info(); }
  Index iterations() const { return plain_.iterations(); }

  RealQZ& setMaxIterations(Index iterations) {
    plain_.setMaxIterations(iterations);
    return *this;
  }

 private:
  void differentiate(const MatrixX<T>& a, const MatrixX<T>& b) {
    using namespace leangrad::detail::solvers;
    const PlainMatrix& t = plain_.matrixT();
    if (t.diagonal().cwiseAbs().minCoeff() <= rounding_gap * t.norm()) throw_singular_pencil();
    const PlainMatrix inverse = t.inverse();
    const std::vector<DiagonalBlock> blocks = diagonal_blocks(plain_.matrixS());
    MatrixX<T> right =
        schur_vectors<T>("RealQZ", leangrad::solve(b, a), adjoint_of(plain_.matrixZ()),
                         times(inverse, plain_.matrixS()), blocks);
    MatrixX<T> left = times(b, right, inverse);
    const LLT<MatrixX<T>> lengths(times(adjoint_of(left), left));
    lengths.matrixU().template solveInPlace<OnTheRight>(left);

    // Eigen takes T to be diagonal where S has a block.
    for (const auto [i, size] : blocks) {
      if (size == 1) continue;
      const MatrixX<T> q = columns_of(left, i, 2);
      const MatrixX<T> z = columns_of(right, i, 2);
      const JacobiSVD<MatrixX<T>> turn(times(adjoint_of(q), b, z), ComputeFullU | ComputeFullV);
      left.middleCols(i, 2) = times(q, turn.matrixU(), adjoint_of(plain_values(turn.matrixU())));
      right.middleCols(i, 2) = times(z, turn.matrixV(), adjoint_of(plain_values(turn.matrixV())));
    }
    s_ = block_triangle(times(adjoint_of(left), a, right), plain_.matrixS(), blocks);
    t_ = block_triangle(times(adjoint_of(left), b, right), t, diagonal_blocks(t));
    q_ = with_values(left, plain_.matrixQ());
    z_ = with_values(adjoint_of(right), plain_.matrixZ());
  }

  RealQZ<PlainMatrix> plain_;
  Given q_, z_, s_, t_;
};

}  // namespace Eigen
/// @endcond
