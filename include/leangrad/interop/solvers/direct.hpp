/// @file
/// Eigen's SparseLU and SparseQR for active numbers, and what the direct solvers share. Include
/// leangrad/eigen.hpp.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "leangrad/interop/solvers/linear_system.hpp"

/// @cond
namespace leangrad::detail::solvers {

/// A `Factor` has the `solver` in plain numbers, `factorize(a)`, and `invert(b, is_adjoint)`.
template <class Derived, class Matrix, class Factor>
class DirectSolver : public SparseSolver<Derived, Matrix> {
  using Base = SparseSolver<Derived, Matrix>;

 public:
  using Base::_solve_impl;
  using typename Base::Scalar;

  void analyzePattern(const Matrix& a) { analyze(read(a)); }

  // A factor that a rule holds must stay as it is, so a new one takes its place.
  void factorize(const Matrix& a) {
    const PlainMatrix values = read(a);
    if (factor_.use_count() != 1 || factor_->places != this->entries_.places) analyze(values);
    this->entries_.places = {};
    this->derived().configure(factor_->solver);
    factor_->factorize(values);
    is_factored_ = true;
  }

  Derived& compute(const Matrix& a) {
    factor_.reset();
    this->derived().factorize(a);
    return this->derived();
  }

  Eigen::ComputationInfo info() const {
    return this->m_isInitialized && !is_factored_ ? Eigen::Success : factor().info();
  }

  template <class B, class X>
  void _solve_impl(const Eigen::MatrixBase<B>& b, Eigen::MatrixBase<X>& x) const {
    x.derived() = solved(b.derived(), false);
  }

  template <class B>
  MatrixX<Scalar> solved(const B& b, bool is_adjoint) const {
    return system(is_adjoint)
        .solve(this->entries_.parts, right_side<Scalar>(this->rows_, this->columns_, b));
  }

  // A derived class may replace these.
  void configure(auto& /*solver*/) const {}
  Entries<Scalar> entries_of(const Matrix& a) const {
    require_square(Derived::name, a);
    return {a, Eigen::Lower | Eigen::Upper};
  }

 protected:
  using typename Base::PlainMatrix;

  Factor& analysis() const {
    if (factor_ == nullptr) throw_not_computed(Derived::name);
    return *factor_;
  }

  Factor& factor() const {
    if (!is_factored_) throw_not_computed(Derived::name);
    return *factor_;
  }

  // What a failed factorisation gives is NaN, as are its derivatives.
  LinearSystem<Plain<Scalar>> system(bool is_adjoint) const {
    const auto invert = [&held = factor()](MatrixX<Plain<Scalar>>& b, bool by_adjoint) {
      held.info() == Eigen::Success ? held.invert(b, by_adjoint) : b.fill(undefined);
    };
    return {Derived::name, factor_, this->entries_.varies, invert, is_adjoint};
  }

  std::shared_ptr<Factor> factor_;

 private:
  PlainMatrix read(const Matrix& a) {
    is_factored_ = false;
    this->entries_ = this->derived().entries_of(a);
    this->set_size(a);
    return plain_values(a);
  }

  void analyze(const PlainMatrix& values) {
    factor_ = std::make_shared<Factor>();
    factor_->places = this->entries_.places;
    this->derived().configure(factor_->solver);
    factor_->solver.analyzePattern(values);
  }

  bool is_factored_ = false;
};

template <class StorageIndex, class Ordering>
struct LuFactor final : Factored<double> {
  using Matrix = Eigen::SparseMatrix<double, Eigen::ColMajor, StorageIndex>;

  void factorize(const Matrix& a) { solver.factorize(a); }
  Eigen::ComputationInfo info() const { return solver.info(); }

  void invert(Eigen::MatrixXd& b, bool is_adjoint) {
    b = is_adjoint ? solver.transpose().solve(b).eval() : solver.solve(b).eval();
  }

  // The supernodes of L share their indices, and the solver has a copy of the matrix.
  std::size_t heap_bytes() const override {
    if (info() != Eigen::Success) return 0;
    return solver.nnzL() * sizeof(double) +
           (solver.nnzU() + places.list.size()) * (sizeof(double) + sizeof(StorageIndex));
  }

  Eigen::SparseLU<Matrix, Ordering> solver;
};

/// With this ordering a SparseLU is Eigen's own, which records every step.
template <class Ordering>
struct Stepwise : Ordering {};

template <class Ordering>
inline constexpr bool is_stepwise = false;
template <class Ordering>
inline constexpr bool is_stepwise<Stepwise<Ordering>> = true;

template <class Solver>
class TransposedSolver
    : public SparseSolver<TransposedSolver<Solver>, typename Solver::MatrixType> {
 public:
  using Eigen::SparseSolverBase<TransposedSolver>::_solve_impl;

  explicit TransposedSolver(const Solver& solver) : solver_(solver) { this->set_size(solver); }
  TransposedSolver(const TransposedSolver& other) : TransposedSolver(other.solver_) {}

  template <class B, class X>
  void _solve_impl(const Eigen::MatrixBase<B>& b, Eigen::MatrixBase<X>& x) const {
    x.derived() = solver_.solved(b.derived(), true);
  }

 private:
  const Solver& solver_;
};

template <class P, class StorageIndex, class Ordering>
struct QrFactor final : Factored<P> {
  using Matrix = Eigen::SparseMatrix<P, Eigen::ColMajor, StorageIndex>;

  void factorize(const Matrix& matrix) { solver.factorize(a = matrix); }
  Eigen::ComputationInfo info() const { return solver.info(); }

  // The columns beyond the rank have no part in the solution.
  void invert(MatrixX<P>& both, bool /*is_adjoint*/) const {
    const auto preimage = [&](const MatrixX<P>& g) -> MatrixX<P> {
      const Index rank = solver.rank();
      const Matrix adjoint = solver.matrixR().adjoint();  // That also sorts its entries.
      MatrixX<P> y = MatrixX<P>::Zero(a.rows(), g.cols());
      y.topRows(rank) = adjoint.topLeftCorner(rank, rank)
                            .template triangularView<Eigen::Lower>()
                            .solve((solver.colsPermutation().transpose() * g).topRows(rank));
      return solver.matrixQ() * y;
    };
    invert_augmented(
        a, both, [&](const MatrixX<P>& b) -> MatrixX<P> { return solver.solve(b); }, preimage);
  }

  std::size_t heap_bytes() const override {
    return 2 * sparse_bytes(a) + sparse_bytes(solver.matrixR());
  }

  Matrix a;
  Eigen::SparseQR<Matrix, Ordering> solver;
};

}  // namespace leangrad::detail::solvers

namespace Eigen {

template <leangrad::detail::Active T, int Options, class I, class Ordering>
requires(!leangrad::detail::solvers::is_stepwise<Ordering>) class SparseLU<
    SparseMatrix<T, Options, I>, Ordering>
    : public leangrad::detail::solvers::DirectSolver<
          SparseLU<SparseMatrix<T, Options, I>, Ordering>, SparseMatrix<T, Options, I>,
          leangrad::detail::solvers::LuFactor<I, Ordering>> {
  using Sparse = SparseMatrix<T, Options, I>;
  using Transposed = leangrad::detail::solvers::TransposedSolver<SparseLU>;

 public:
  using OrderingType = Ordering;
  using PermutationType = PermutationMatrix<Dynamic, Dynamic, I>;
  static constexpr auto name = "SparseLU";

  SparseLU() = default;
  explicit SparseLU(const Sparse& a) { this->compute(a); }

  void isSymmetric(bool is_symmetric) { is_symmetric_ = is_symmetric; }
  void setPivotThreshold(const T& threshold) { pivot_threshold_ = threshold.value(); }
  void configure(auto& solver) const {
    solver.isSymmetric(is_symmetric_);
    solver.setPivotThreshold(pivot_threshold_);
  }

  void factorize(const Sparse& a) {
    stepwise_.reset();
    SparseLU::DirectSolver::factorize(a);
  }

  Transposed transpose() const { return Transposed(*this); }
  Transposed adjoint() const { return Transposed(*this); }

  std::string lastErrorMessage() const { return this->analysis().solver.lastErrorMessage(); }
  const PermutationType& colsPermutation() const {
    return this->analysis().solver.colsPermutation();
  }
  Index nnzL() const { return this->factor().solver.nnzL(); }
  Index nnzU() const { return this->factor().solver.nnzU(); }
  T signDeterminant() const { return this->factor().solver.signDeterminant(); }

  // These need the derivatives of the factors.
  auto matrixL() const { return stepwise().matrixL(); }
  auto matrixU() const { return stepwise().matrixU(); }
  const PermutationType& rowsPermutation() const { return stepwise().rowsPermutation(); }
  T determinant() const { return stepwise().determinant(); }
  T absDeterminant() const { return stepwise().absDeterminant(); }
  T logAbsDeterminant() const { return stepwise().logAbsDeterminant(); }

 private:
  using EigensOwn = SparseLU<Sparse, leangrad::detail::solvers::Stepwise<Ordering>>;

  EigensOwn& stepwise() const {
    using namespace leangrad::detail::solvers;
    if (stepwise_ != nullptr && is_current(witness_)) return *stepwise_;
    if (this->info() != Success) throw_failed_factor(name);
    std::vector<Triplet<T, I>> entries;
    for (const auto [i, j] : this->factor().places.list) {
      entries.emplace_back(i, j, this->entries_.parts[entries.size()]);
    }
    Sparse a(this->rows(), this->cols());
    a.setFromTriplets(entries.begin(), entries.end());
    auto solver = std::make_shared<EigensOwn>();
    configure(*solver);
    solver->compute(a);
    witness_ = solver->logAbsDeterminant();
    return *(stepwise_ = solver);
  }

  bool is_symmetric_ = false;
  double pivot_threshold_ = 1;
  mutable std::shared_ptr<EigensOwn> stepwise_;
  mutable T witness_;  // It is recorded with those factors.
};

template <leangrad::detail::ActiveParts Z, int Options, class I, class Ordering>
class SparseQR<SparseMatrix<Z, Options, I>, Ordering>
    : public leangrad::detail::solvers::DirectSolver<
          SparseQR<SparseMatrix<Z, Options, I>, Ordering>, SparseMatrix<Z, Options, I>,
          leangrad::detail::solvers::QrFactor<leangrad::detail::solvers::Plain<Z>, I, Ordering>> {
  using Sparse = SparseMatrix<Z, Options, I>;

 public:
  using SparseSolverBase<SparseQR>::_solve_impl;
  using OrderingType = Ordering;
  using PermutationType = PermutationMatrix<Dynamic, Dynamic, I>;
  static constexpr auto name = "SparseQR";

  SparseQR() = default;
  explicit SparseQR(const Sparse& a) { this->compute(a); }

  void setPivotThreshold(const leangrad::detail::PartOf<Z>& threshold) {
    pivot_threshold_ = threshold.value();
  }
  void configure(auto& solver) const {
    if (pivot_threshold_) solver.setPivotThreshold(*pivot_threshold_);
  }

  auto entries_of(const Sparse& a) const {
    leangrad::detail::solvers::Entries<Z> entries(a, Lower | Upper);
    entries.augment(a.rows());
    return entries;
  }

  Index rank() const { return this->factor().solver.rank(); }
  const PermutationType& colsPermutation() const { return this->factor().solver.colsPermutation(); }
  std::string lastErrorMessage() const { return this->analysis().solver.lastErrorMessage(); }

  template <class B, class X>
  void _solve_impl(const MatrixBase<B>& given, MatrixBase<X>& x) const {
    using namespace leangrad::detail::solvers;
    const auto& held = this->factor();
    const MatrixX<Z> b = right_side<Z>(this->rows(), this->cols(), given.derived());
    MatrixX<Plain<Z>> values = MatrixX<Plain<Z>>::Constant(this->cols(), b.cols(), undefined);
    if (held.info() == Success) values = held.solver.solve(plain_values(b));
    x.derived() = least_squares_solution(this->system(false), this->entries_, held.a, b, values);
  }

 private:
  std::optional<double> pivot_threshold_;
};

}  // namespace Eigen
/// @endcond
