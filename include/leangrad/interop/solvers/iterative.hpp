/// @file
/// Eigen's iterative solvers for active numbers, by the base class that they all have. Include
/// leangrad/eigen.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <type_traits>

#include "leangrad/interop/eigen_sparse.hpp"
#include "leangrad/interop/solvers/linear_system.hpp"

/// @cond
namespace leangrad::detail::solvers {

/// A type, such as a preconditioner, with `double` in place of each active number in it.
template <class X>
struct OfDoubles {
  using Type = std::conditional_t<Active<X>, double, X>;
};
template <template <class...> class X, class... A>
requires(!Active<X<A...>>) struct OfDoubles<X<A...>> {
  using Type = X<typename OfDoubles<A>::Type...>;
};
template <template <class, int, class> class X, class A, int N, class B>
requires(!Active<X<A, N, B>>) struct OfDoubles<X<A, N, B>> {
  using Type = X<typename OfDoubles<A>::Type, N, B>;
};

/// A preconditioner in `double`. The setters of Eigen's incomplete factorisations take active
/// numbers too, and what they have stored can be passed on.
template <class Base>
class PlainPreconditioner : public Base {
 public:
  void setDroptol(const auto& tolerance) { Base::setDroptol(value_of(tolerance)); }
  void setInitialShift(const auto& shift) { Base::setInitialShift(value_of(shift)); }

  void copy_settings([[maybe_unused]] const PlainPreconditioner& from) {
    if constexpr (requires(Base base) { base.setFillfactor(0); }) {
      setDroptol(from.m_droptol);
      this->setFillfactor(from.m_fillfactor);
    } else if constexpr (requires(Base base) { base.setInitialShift(0); }) {
      setInitialShift(from.m_initialShift);
    }
  }
};

template <class Given>
using PreconditionerFor = PlainPreconditioner<typename OfDoubles<Given>::Type>;

/// The same solver for another `Matrix`. Those for self-adjoint ones name the triangles they read.
template <class Solver, class Matrix>
struct Method;
template <template <class, class> class Solver, class Old, class Preconditioner, class Matrix>
struct Method<Solver<Old, Preconditioner>, Matrix> {
  using Type = Solver<Matrix, PreconditionerFor<Preconditioner>>;
  static constexpr int triangles = Eigen::Lower | Eigen::Upper;
  static constexpr bool is_self_adjoint = false;
  static constexpr bool is_least_squares =
      std::is_same_v<Solver<Old, Preconditioner>,
                     Eigen::LeastSquaresConjugateGradient<Old, Preconditioner>>;
};
template <template <class, int, class> class Solver, class Old, int UpLo, class Preconditioner,
          class Matrix>
struct Method<Solver<Old, UpLo, Preconditioner>, Matrix> {
  using Type = Solver<Matrix, UpLo, PreconditionerFor<Preconditioner>>;
  static constexpr int triangles = UpLo;
  static constexpr bool is_self_adjoint = true, is_least_squares = false;
};

template <class Solver>
concept ActiveIteration =
    AnyActive<typename Eigen::internal::traits<Solver>::MatrixType> && requires {
  Method<Solver, void>::triangles;
};

/// When an iteration stops, and starts again.
struct Stopping {
  /// A residual this small counts as converged even if rounding keeps it above the tolerance.
  static constexpr double near_rounding = 1e-10;

  bool accepts(double error) const { return error <= std::max(tolerance, near_rounding); }

  template <class Solver>
  void apply(Solver& solver) const {
    solver.setTolerance(tolerance);
    solver.setMaxIterations(iterations);
    if constexpr (requires { solver.set_restart(0); }) solver.set_restart(restart);
  }

  double tolerance = Eigen::NumTraits<double>::epsilon();
  Index iterations = -1;
  Index restart = 0;
};

template <class Kind, class Matrix>
class Iteration final : public Factored<typename Matrix::Scalar> {
  using P = typename Matrix::Scalar;

 public:
  using Solver = typename Kind::Type;
  static constexpr auto name = "iterative solve";

  /// A solver like this one, which has no matrix yet.
  std::shared_ptr<Iteration> with_same_settings() const {
    auto next = std::make_shared<Iteration>();
    next->solver.preconditioner().copy_settings(solver.preconditioner());
    return next;
  }

  Eigen::ComputationInfo compute(Matrix values) {
    adjoint_.reset();
    a.swap(values);
    return solver.compute(a).info();
  }

  void invert(MatrixX<P>& b, bool is_adjoint, const Stopping& stopping) {
    if constexpr (Kind::is_least_squares) {
      const auto preimage = [&](const MatrixX<P>& g) {
        MatrixX<P> y = adjoint().converged(g, stopping);
        const double slack = std::sqrt(std::max(stopping.tolerance, Stopping::near_rounding));
        if (a.rows() < a.cols() || (a.adjoint() * y - g).norm() > slack * g.norm()) {
          throw_dependent_columns(name);
        }
        return y;
      };
      invert_augmented(
          a, b, [&](const MatrixX<P>& f) { return converged(f, stopping); }, preimage);
    } else {
      b = (is_adjoint && !Kind::is_self_adjoint ? adjoint() : *this).converged(b, stopping);
    }
  }

  std::size_t heap_bytes() const override { return sparse_bytes(a) + a.cols() * sizeof(P); }

  Matrix a;
  Solver solver;

 private:
  Iteration& adjoint() {
    if (adjoint_ == nullptr) {
      auto made = with_same_settings();
      made->compute(a.adjoint());
      adjoint_ = made;
    }
    return *adjoint_;
  }

  // A limit that suited a warm start need not suit a derivative, which starts from zero.
  MatrixX<P> converged(const MatrixX<P>& b, Stopping stopping) {
    stopping.iterations = std::max({stopping.iterations, 2 * a.rows(), 2 * a.cols(), Index{100}});
    stopping.apply(solver);
    MatrixX<P> x = MatrixX<P>::Zero(a.cols(), b.cols());
    for (Index k = 0; k < b.cols(); ++k) {
      // Eigen would square the scale, and would iterate to its limit on a NaN.
      const double scale = b.col(k).template lpNorm<1>();
      if (!ieee::isfinite(scale)) x.col(k).fill(undefined);
      if (!ieee::isnormal(scale)) continue;
      const VectorX<P> unit = b.col(k) / scale;
      x.col(k) = scale * VectorX<P>(solver.solve(unit));
      if (!stopping.accepts(solver.error())) {
        throw_unconverged(name, "the solve for a derivative", solver.error(), stopping.tolerance);
      }
    }
    return x;
  }

  std::shared_ptr<Iteration> adjoint_;
};

template <class Given, class Z>
using SparseLike = Eigen::SparseMatrix<Z, Given::IsRowMajor ? Eigen::RowMajor : Eigen::ColMajor,
                                       typename Given::StorageIndex>;

/// Any matrix that an iterative solver takes, as a sparse one. An operator that has no entries is
/// applied to each unit vector.
template <class Sparse, class A>
Sparse stored_entries(const A& a) {
  if constexpr (requires { a.sparseView(); }) {
    return a.sparseView();
  } else if constexpr (std::is_base_of_v<Eigen::SparseMatrixBase<A>, A>) {
    return a;
  } else {
    using Column = VectorX<typename Sparse::Scalar>;
    Eigen::SparseMatrix<typename Sparse::Scalar> columns(a.rows(), a.cols());
    for (Index j = 0; j < a.cols(); ++j) {
      const Column unit = Column::Unit(a.cols(), j);
      Column image(a.rows());
      image.noalias() = a * unit;
      columns.startVec(j);
      for (Index i = 0; i < a.rows(); ++i) {
        if (!is_constant_zero(image[i])) columns.insertBack(i, j) = image[i];
      }
    }
    columns.finalize();
    return columns;
  }
}

}  // namespace leangrad::detail::solvers

namespace Eigen {

template <leangrad::detail::solvers::ActiveIteration Derived>
class IterativeSolverBase<Derived> : public leangrad::detail::solvers::SparseSolver<
                                         Derived, typename internal::traits<Derived>::MatrixType> {
  using Given = typename internal::traits<Derived>::MatrixType;
  using Z = typename Given::Scalar;
  using P = leangrad::detail::solvers::Plain<Z>;
  using PlainSparse = leangrad::detail::solvers::SparseLike<Given, P>;
  using Kind = leangrad::detail::solvers::Method<Derived, PlainSparse>;
  using Iteration = leangrad::detail::solvers::Iteration<Kind, PlainSparse>;

 public:
  using Preconditioner = typename internal::traits<Derived>::Preconditioner;
  using RealScalar = leangrad::detail::PartOf<Z>;
  using SparseSolverBase<Derived>::_solve_impl;

  IterativeSolverBase() = default;
  template <class A>
  explicit IterativeSolverBase(const EigenBase<A>& a) {
    prepare(a.derived());
  }

  template <class A>
  Derived& analyzePattern(const EigenBase<A>& a) {
    this->set_size(a);
    is_prepared_ = false;
    return this->derived();
  }
  template <class A>
  Derived& factorize(const EigenBase<A>& a) {
    return compute(a);
  }
  template <class A>
  Derived& compute(const EigenBase<A>& a) {
    prepare(a.derived());
    return this->derived();
  }

  Derived& setTolerance(const RealScalar& tolerance) {
    m_tolerance = tolerance.value();
    return this->derived();
  }
  Derived& setMaxIterations(Index iterations) {
    most_iterations_ = iterations;
    return this->derived();
  }

  RealScalar tolerance() const { return m_tolerance; }
  Index maxIterations() const { return most_iterations_ < 0 ? 2 * this->cols() : most_iterations_; }
  Index iterations() const { return m_iterations; }
  RealScalar error() const { return m_error; }
  ComputationInfo info() const { return m_info; }
  auto& preconditioner() { return iteration_->solver.preconditioner(); }
  const auto& preconditioner() const { return iteration_->solver.preconditioner(); }

  template <class B, class Guess>
  SolveWithGuess<Derived, B, Guess> solveWithGuess(const MatrixBase<B>& b, const Guess& x) const {
    return {this->derived(), b.derived(), x};
  }

  template <class B, class X>
  void _solve_impl(const MatrixBase<B>& b, MatrixBase<X>& x) const {
    x.derived() = solved(b.derived(), MatrixX<P>::Zero(this->cols(), b.cols()));
  }

  // The guess changes how soon the solution is found, and so has no part in its derivative.
  template <class B, class X>
  void _solve_with_guess_impl(const B& b, X& x) const {
    x = solved(b, leangrad::detail::solvers::plain_values(MatrixX<Z>(x)));
  }

 protected:
  // Eigen's solvers name these.
  const auto& matrix() const { return iteration_->a; }
  RealScalar m_tolerance = NumTraits<double>::epsilon();
  mutable RealScalar m_error;
  mutable Index m_iterations = 0;
  mutable ComputationInfo m_info = Success;

 private:
  template <class A>
  void prepare(const A& given) {
    using namespace leangrad::detail::solvers;
    is_prepared_ = false;
    if (!Kind::is_least_squares) require_square(Iteration::name, given);
    const auto a = stored_entries<SparseLike<Given, Z>>(given);
    this->set_size(a);
    this->entries_ = {a, Kind::triangles};
    if (Kind::is_least_squares) this->entries_.augment(a.rows());
    if (iteration_.use_count() > 1) iteration_ = iteration_->with_same_settings();
    iteration_->places = std::exchange(this->entries_.places, {});
    m_info = iteration_->compute(plain_values(a));
    is_prepared_ = true;
  }

  leangrad::detail::solvers::Stopping stopping() const {
    auto& solver = const_cast<Derived&>(this->derived());  // Its getters are not const.
    Index restart = 0;
    if constexpr (requires { solver.get_restart(); }) restart = solver.get_restart();
    if constexpr (requires { solver.restart(); }) restart = solver.restart();
    return {m_tolerance.value(), most_iterations_, restart};
  }

  template <class B>
  MatrixX<Z> solved(const B& given, MatrixX<P> x) const {
    using namespace leangrad::detail::solvers;
    if (!is_prepared_) throw_not_computed(Iteration::name);
    const MatrixX<Z> b = right_side<Z>(this->rows(), this->cols(), given);
    if (x.rows() != this->cols() || x.cols() != b.cols()) {
      throw_wrong_guess(x.rows(), x.cols(), this->cols(), b.cols());
    }
    const Stopping limits = stopping();
    const double worst = iterate(plain_values(b), x, limits);
    const auto invert = [&held = *iteration_, limits, worst](MatrixX<P>& change, bool is_adjoint) {
      if (!limits.accepts(worst)) {
        throw_unconverged(Iteration::name, "a solve that is differentiated", worst,
                          limits.tolerance);
      }
      held.invert(change, is_adjoint, limits);
    };
    LinearSystem<P> system(Iteration::name, iteration_, this->entries_.varies, invert);
    if constexpr (Kind::is_least_squares) {
      return least_squares_solution(std::move(system), this->entries_, iteration_->a, b, x);
    } else {
      return system.solution(this->entries_.parts, b, x);
    }
  }

  /// Improves `x`, and gives the largest error of a column.
  double iterate(const MatrixX<P>& b, MatrixX<P>& x,
                 const leangrad::detail::solvers::Stopping& limits) const {
    auto& solver = iteration_->solver;
    limits.apply(solver);
    double worst = 0;
    m_info = Success;
    for (Index k = 0; k < b.cols(); ++k) {
      x.col(k) = VectorX<P>(solver.solveWithGuess(VectorX<P>(b.col(k)), VectorX<P>(x.col(k))));
      m_iterations = solver.iterations();
      m_error = solver.error();
      if (solver.info() != Success) m_info = solver.info();
      if (!(solver.error() <= worst) && !leangrad::detail::ieee::isnan(worst))
        worst = solver.error();
    }
    return worst;
  }

  std::shared_ptr<Iteration> iteration_ = std::make_shared<Iteration>();
  Index most_iterations_ = -1;
  bool is_prepared_ = false;
};

}  // namespace Eigen
/// @endcond
