/// @file
/// Eigen's simplicial Cholesky solvers for active numbers. Include leangrad/eigen.hpp.
///
/// All compute `P A P^T = L D L^T` in `double`. The factors get their derivatives from a rule of
/// their own, and only if they are asked for.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "leangrad/interop/solvers/direct.hpp"

/// @cond
namespace leangrad::detail::solvers {

template <class StorageIndex, int UpLo, class Ordering>
struct CholeskyFactor final : Factored<double> {
  using Matrix = Eigen::SparseMatrix<double, Eigen::ColMajor, StorageIndex>;

  struct Solver : Eigen::SimplicialLDLT<Matrix, UpLo, Ordering> {
    const Matrix& lower() const { return this->m_matrix; }  // Without its diagonal.
    const Eigen::VectorXd& pivots() const { return this->m_diag; }
    bool must_be_definite = false;
  };

  void factorize(const Matrix& a) {
    solver.factorize(a);
    const bool is_indefinite = solver.must_be_definite && (solver.pivots().array() <= 0).any();
    status = is_indefinite ? Eigen::NumericalIssue : solver.info();
  }

  Eigen::ComputationInfo info() const { return status; }
  void invert(Eigen::MatrixXd& b, bool /*is_adjoint*/) const { b = solver.solve(b).eval(); }

  std::size_t heap_bytes() const override {
    return sparse_bytes(solver.lower()) +
           solver.rows() * (sizeof(double) + 4 * sizeof(StorageIndex));
  }

  Solver solver;
  Eigen::ComputationInfo status = Eigen::Success;
};

/// Its inputs are the entries of `A`. Its outputs are `D`, and then the entries of `L`.
///
/// Step `j` of the elimination subtracts `l_ij d_j l_kj` from each entry `(i, k)` that remains.
/// Both sweeps follow those steps in one array, which has the layout of the outputs.
template <class Factor>
class Elimination {
 public:
  explicit Elimination(std::shared_ptr<const Factor> factor) : factor_(std::move(factor)) {}

  std::vector<double> values() const {
    const auto& solver = factor_->solver;
    std::vector<double> all(solver.pivots().begin(), solver.pivots().end());
    all.insert(all.end(), lower().valuePtr(), lower().valuePtr() + lower().nonZeros());
    return all;
  }

  template <class S>
  void push(Solved<S> at, std::span<const S> dx, std::span<S> dy) const {
    const std::span<const S> y = at.y;
    std::vector<S> tangents(y.size());
    for (std::size_t e = 0; e < dx.size(); ++e) tangents[position(e)] = dx[e];
    for (Index j = 0; j < size(); ++j) {
      for (Index a = begin(j); a < begin(j + 1); ++a) {
        tangents[a] = (tangents[a] - y[a] * tangents[j]) / y[j];
      }
      for (Index b = begin(j); b < begin(j + 1); ++b) {
        const S scaled = y[j] * y[b];
        const S change = tangents[j] * y[b] + y[j] * tangents[b];
        for_each_update(j, b, [&](Index a, Index target) {
          tangents[target] -= tangents[a] * scaled + y[a] * change;
        });
      }
    }
    std::copy_n(tangents.begin(), dy.size(), dy.begin());
  }

  template <class S>
  void pull(Solved<S> at, std::span<const S> dy, const std::vector<bool>& /*used*/,
            std::span<S> dx) const {
    const std::span<const S> y = at.y;
    std::vector<S> adjoints(y.size());
    std::ranges::copy(dy, adjoints.begin());
    std::vector<S> sums;  // The remaining adjoints, as a symmetric matrix, times the column of L.
    for (Index j = size(); j-- > 0;) {
      const Index first = begin(j);
      sums.assign(begin(j + 1) - first, S());
      for (Index b = first; b < begin(j + 1); ++b) {
        S own{};
        for_each_update(j, b, [&](Index a, Index target) {
          sums[a - first] += adjoints[target] * y[b];
          own += adjoints[target] * y[a];
        });
        sums[b - first] += own;
      }
      for (Index a = first; a < begin(j + 1); ++a) {
        adjoints[a] = adjoints[a] / y[j] - sums[a - first];
        adjoints[j] -= y[a] * (adjoints[a] + sums[a - first] / 2);
      }
    }
    for (std::size_t e = 0; e < dx.size(); ++e) dx[e] = adjoints[position(e)];
  }

  std::size_t heap_bytes() const { return bytes_if_first(factor_); }

  static constexpr auto name = "sparse Cholesky factors";
  static constexpr bool has_ties = false, reads_outputs = true;

 private:
  const auto& lower() const { return factor_->solver.lower(); }
  Index size() const { return lower().cols(); }
  Index begin(Index column) const { return size() + lower().outerIndexPtr()[column]; }

  Index position(std::size_t entry) const {
    auto [i, j] = factor_->places.list[entry];
    if (const auto& order = factor_->solver.permutationP().indices(); order.size() > 0) {
      i = static_cast<int>(order[i]);
      j = static_cast<int>(order[j]);
    }
    if (i == j) return j;
    const auto* rows = lower().innerIndexPtr();
    const auto* column = lower().outerIndexPtr() + std::min(i, j);
    return size() + (std::lower_bound(rows + column[0], rows + column[1], std::max(i, j)) - rows);
  }

  /// Calls `visit(a, target)` for entry `b` of column `j` and each below it, with the entry that
  /// their product changes. Elimination has filled in a place for that.
  template <class Visit>
  void for_each_update(Index j, Index b, Visit visit) const {
    const auto row = [rows = lower().innerIndexPtr(), n = size()](Index a) { return rows[a - n]; };
    visit(b, row(b));
    for (Index a = b + 1, end = begin(j + 1), target = begin(row(b)); a < end; ++a) {
      while (row(target) != row(a)) ++target;
      visit(a, target++);
    }
  }

  std::shared_ptr<const Factor> factor_;
};

template <class Derived, class Matrix, int Triangle, class Ordering>
class CholeskySolver
    : public DirectSolver<Derived, Matrix,
                          CholeskyFactor<typename Matrix::StorageIndex, Triangle, Ordering>> {
  using T = typename Matrix::Scalar;
  using Factor = CholeskyFactor<typename Matrix::StorageIndex, Triangle, Ordering>;
  using Base = DirectSolver<Derived, Matrix, Factor>;

 public:
  using OrderingType = Ordering;
  using CholMatrixType = Eigen::SparseMatrix<T, Eigen::ColMajor, typename Matrix::StorageIndex>;
  using VectorType = VectorX<T>;
  static constexpr int UpLo = Triangle;

  Derived& setShift(const T& offset, const T& scale = 1) {
    shift_ = {offset, scale};
    return this->derived();
  }

  void factorize(const Matrix& a) {
    pivots_.resize(0);
    lower_.resize(0, 0);
    if (!shift_) return Base::factorize(a);
    require_square(Derived::name, a);
    Matrix identity(a.rows(), a.cols());
    identity.setIdentity();
    Matrix shifted = a + identity * T(0);
    shifted.diagonal().array() = shifted.diagonal().array() * shift_->scale + shift_->offset;
    Base::factorize(shifted);
  }

  void configure(auto& solver) const { solver.must_be_definite = takes_roots_; }

  Entries<T> entries_of(const Matrix& a) const {
    require_square(Derived::name, a);
    return {a, UpLo};
  }

  const auto& permutationP() const { return this->analysis().solver.permutationP(); }
  const auto& permutationPinv() const { return this->analysis().solver.permutationPinv(); }
  T determinant() const { return pivots().prod(); }

 protected:
  explicit CholeskySolver(bool takes_roots) : takes_roots_(takes_roots) {}

  const VectorType& pivots() const {
    if (pivots_.size() == 0 || !is_current(pivots_[0])) {
      lower_.resize(0, 0);
      pivots_ = PartReader<T>(outputs(this->rows())).vector(this->rows());
    }
    return pivots_;
  }

  /// `L` without its diagonal, or else `L sqrt(D)` if it takes roots.
  const CholMatrixType& lower() const {
    if (lower_.size() > 0 && is_current(pivots_[0])) return lower_;
    const Index n = this->rows();
    if (this->info() != Eigen::Success) throw_failed_factor(Derived::name);
    const auto& pattern = this->factor().solver.lower();
    const std::vector<T> all = outputs(n + pattern.nonZeros());
    pivots_ = PartReader<T>(all).vector(n);
    CholMatrixType factor = Eigen::Map<const CholMatrixType>(
        n, n, pattern.nonZeros(), pattern.outerIndexPtr(), pattern.innerIndexPtr(), all.data() + n);
    if (takes_roots_) {
      CholMatrixType identity(n, n);
      identity.setIdentity();
      factor = CholMatrixType(factor + identity) * pivots_.cwiseSqrt().eval().asDiagonal();
    }
    lower_.swap(factor);
    return lower_;
  }

  bool takes_roots_;

 private:
  struct Shift {
    T offset, scale;
  };

  std::vector<T> outputs(Index count) const {
    // Eigen stops at a zero pivot, and leaves the rest of the factors unwritten.
    if (this->factor().solver.info() != Eigen::Success) return std::vector<T>(count, undefined);
    const Elimination<Factor> problem(this->factor_);
    return implicit_outputs(problem, this->entries_.parts, problem.values(), count);
  }

  std::optional<Shift> shift_;
  mutable VectorType pivots_;
  mutable CholMatrixType lower_;
};

}  // namespace leangrad::detail::solvers

namespace Eigen {

template <leangrad::detail::Active T, int Options, class I, int UpLo, class Ordering>
class SimplicialLLT<SparseMatrix<T, Options, I>, UpLo, Ordering>
    : public leangrad::detail::solvers::CholeskySolver<
          SimplicialLLT<SparseMatrix<T, Options, I>, UpLo, Ordering>, SparseMatrix<T, Options, I>,
          UpLo, Ordering> {
 public:
  using MatrixL = typename internal::traits<SimplicialLLT>::MatrixL;
  using MatrixU = typename internal::traits<SimplicialLLT>::MatrixU;
  static constexpr auto name = "SimplicialLLT";

  SimplicialLLT() : SimplicialLLT::CholeskySolver(true) {}
  explicit SimplicialLLT(const SparseMatrix<T, Options, I>& a) : SimplicialLLT() {
    this->compute(a);
  }

  MatrixL matrixL() const { return MatrixL(this->lower()); }
  MatrixU matrixU() const { return MatrixU(this->lower().adjoint()); }
};

template <leangrad::detail::Active T, int Options, class I, int UpLo, class Ordering>
class SimplicialLDLT<SparseMatrix<T, Options, I>, UpLo, Ordering>
    : public leangrad::detail::solvers::CholeskySolver<
          SimplicialLDLT<SparseMatrix<T, Options, I>, UpLo, Ordering>, SparseMatrix<T, Options, I>,
          UpLo, Ordering> {
 public:
  using MatrixL = typename internal::traits<SimplicialLDLT>::MatrixL;
  using MatrixU = typename internal::traits<SimplicialLDLT>::MatrixU;
  static constexpr auto name = "SimplicialLDLT";

  SimplicialLDLT() : SimplicialLDLT::CholeskySolver(false) {}
  explicit SimplicialLDLT(const SparseMatrix<T, Options, I>& a) : SimplicialLDLT() {
    this->compute(a);
  }

  VectorX<T> vectorD() const { return this->pivots(); }
  MatrixL matrixL() const { return MatrixL(this->lower()); }
  MatrixU matrixU() const { return MatrixU(this->lower().adjoint()); }
};

template <leangrad::detail::Active T, int Options, class I, int UpLo, class Ordering>
class SimplicialCholesky<SparseMatrix<T, Options, I>, UpLo, Ordering>
    : public leangrad::detail::solvers::CholeskySolver<
          SimplicialCholesky<SparseMatrix<T, Options, I>, UpLo, Ordering>,
          SparseMatrix<T, Options, I>, UpLo, Ordering> {
 public:
  static constexpr auto name = "SimplicialCholesky";

  SimplicialCholesky() : SimplicialCholesky::CholeskySolver(false) {}
  explicit SimplicialCholesky(const SparseMatrix<T, Options, I>& a) : SimplicialCholesky() {
    this->compute(a);
  }

  SimplicialCholesky& setMode(SimplicialCholeskyMode mode) {
    this->takes_roots_ = mode == SimplicialCholeskyLLT;
    return *this;
  }

  VectorX<T> vectorD() const { return this->takes_roots_ ? VectorX<T>() : this->pivots(); }
  SparseMatrix<T, ColMajor, I> rawMatrix() const { return this->lower(); }
};

}  // namespace Eigen
/// @endcond
