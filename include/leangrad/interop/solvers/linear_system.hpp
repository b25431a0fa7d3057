/// @file
/// The rule of all the sparse solvers, direct and iterative. Nothing here is public.
///
/// `A X = B` gives `dX = A^-1 (dB - dA X)`, so a derivative is one more solve in `double`.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <Eigen/Sparse>

#include "leangrad/interop/solvers/parts.hpp"

/// @cond
namespace leangrad::detail::solvers {

/// The places of a square matrix at which some entries lie. Its other entries are constant.
struct Places {
  friend bool operator==(const Places&, const Places&) = default;

  std::vector<std::array<int, 2>> list;
  bool is_mirrored = false;  // Whether the conjugate of each also lies across the diagonal.
};

/// The entries that a solver reads of its matrix.
template <class Z>
struct Entries {
  Entries() = default;

  /// Those in one triangle, which stand for the other too, or else all.
  template <class Sparse>
  Entries(const Sparse& a, int triangles) {
    places.is_mirrored = triangles != (Eigen::Lower | Eigen::Upper);
    places.list.reserve(a.nonZeros());
    parts.reserve(a.nonZeros() * parts_of<Z>);
    PartWriter writer(std::back_inserter(parts));
    for (Index outer = 0; outer < a.outerSize(); ++outer) {
      for (typename Sparse::InnerIterator entry(a, outer); entry; ++entry) {
        const int side = entry.row() > entry.col() ? Eigen::Lower : Eigen::Upper;
        if (entry.row() != entry.col() && (side & triangles) == 0) continue;
        places.list.push_back({static_cast<int>(entry.row()), static_cast<int>(entry.col())});
        writer << entry.value();
      }
    }
    varies = std::ranges::any_of(parts, [](const auto& x) { return has_derivative(x); });
  }

  /// Moves them to the corner of `((I, A), (A^*, 0))`, whose system gives the residual and the
  /// solution of least squares.
  void augment(Index rows) {
    for (auto& [row, column] : places.list) column += static_cast<int>(rows);
    places.is_mirrored = true;
  }

  Places places;
  std::vector<PartOf<Z>> parts;
  bool varies = false;
};

/// A factor or preconditioner in `P`, which is `double` or complex. Rules share it with the solver.
template <class P>
struct Factored {
  virtual ~Factored() = default;
  virtual std::size_t heap_bytes() const = 0;

  Places places;
};

template <class Z, int Options, class I>
Eigen::SparseMatrix<Plain<Z>, Options, I> plain_values(
    const Eigen::SparseMatrix<Z, Options, I>& a) {
  return a.unaryExpr([](const Z& z) -> Plain<Z> { return plain_value(z); });
}

template <class Sparse>
std::size_t sparse_bytes(const Sparse& a) {
  constexpr std::size_t index_bytes = sizeof(typename Sparse::StorageIndex);
  return a.nonZeros() * (sizeof(typename Sparse::Scalar) + index_bytes) +
         a.outerSize() * index_bytes;
}

/// What a rule adds to the heap by keeping a factor: all of it, unless an earlier one does. The
/// solver and the problem hold it too.
template <class F>
std::size_t bytes_if_first(const std::shared_ptr<F>& factored) {
  if (factored.use_count() > 2) return 0;
  return factored->heap_bytes() + factored->places.list.capacity() * sizeof(std::array<int, 2>);
}

/// Its inputs are the entries of `A`, if they vary, and then `B`. Its outputs are `X`.
template <class P>
class LinearSystem {
 public:
  /// `invert(b, is_adjoint)` multiplies a matrix by the inverse of `A` or of its adjoint.
  using Invert = std::function<void(MatrixX<P>&, bool)>;

  LinearSystem(const char* solver, std::shared_ptr<const Factored<P>> factored, bool varies,
               Invert invert, bool is_adjoint = false)
      : name(solver),
        reads_outputs(varies),
        has_entries_(varies),
        factored_(std::move(factored)),
        invert_(std::move(invert)),
        is_adjoint_(is_adjoint) {}

  /// `X`, with the values `x`.
  template <class Z>
  MatrixX<Z> solution(std::span<const PartOf<Z>> entries, const MatrixX<Z>& b,
                      const MatrixX<P>& x) {
    if constexpr (!ActiveParts<Z>) {
      return x;
    } else {
      rows_ = b.rows();
      columns_ = b.cols();
      std::vector<PartOf<Z>> inputs;
      inputs.reserve(entry_parts() + b.size() * parts_of<Z>);
      inputs.assign(entries.begin(), entries.begin() + entry_parts());
      PartWriter(std::back_inserter(inputs)) << b;
      const std::vector<double> values = listed<double>(x);
      const auto outputs = implicit_outputs(*this, inputs, values, values.size());
      return PartReader<PartOf<Z>>(outputs).template matrix<Z>(rows_, columns_);
    }
  }

  template <class Z>
  MatrixX<Z> solve(std::span<const PartOf<Z>> entries, const MatrixX<Z>& b) {
    MatrixX<P> x = plain_values(b);
    invert_(x, is_adjoint_);
    return solution(entries, b, x);
  }

  template <class S>
  void push(Solved<S> at, std::span<const S> dx, std::span<S> dy) const {
    using Z = Like<P, S>;
    MatrixX<Z> change = read<Z>(dx.subspan(entry_parts()));
    const MatrixX<Z> x = has_entries_ ? read<Z>(at.y) : MatrixX<Z>();
    PartReader<S> entries(dx);
    for_each_place([&](Index i, Index j, bool is_mirrored) {
      const Z entry = oriented(entries.template number<Z>());
      for (Index k = 0; k < columns_; ++k) {
        change(i, k) -= entry * x(j, k);
        if (is_mirrored) change(j, k) -= Eigen::numext::conj(entry) * x(i, k);
      }
    });
    PartWriter(dy.begin()) << LinearSystem(*this).solve(at.x, change);
  }

  template <class S>
  void pull(Solved<S> at, std::span<const S> dy, const std::vector<bool>& /*used*/,
            std::span<S> dx) const {
    using Z = Like<P, S>;
    using Eigen::numext::conj;
    LinearSystem adjoint = *this;
    adjoint.is_adjoint_ = !is_adjoint_;
    const MatrixX<Z> db = adjoint.solve(at.x, read<Z>(dy));
    const MatrixX<Z> x = has_entries_ ? read<Z>(at.y) : MatrixX<Z>();
    PartWriter writer(dx.begin());
    for_each_place([&](Index i, Index j, bool is_mirrored) {
      Z total{};
      for (Index k = 0; k < columns_; ++k) {
        total -= db(i, k) * conj(x(j, k));
        if (is_mirrored) total -= conj(db(j, k)) * x(i, k);
      }
      writer << oriented(total);
    });
    writer << db;
  }

  std::size_t heap_bytes() const { return bytes_if_first(factored_); }

  const char* name;
  static constexpr bool has_ties = false;
  bool reads_outputs;  // Only the entries' derivatives need the solution.

 private:
  std::size_t entry_parts() const {
    return has_entries_ ? factored_->places.list.size() * parts_of<P> : 0;
  }

  template <class Z>
  MatrixX<Z> read(std::span<const PartOf<Z>> parts) const {
    return PartReader<PartOf<Z>>(parts).template matrix<Z>(rows_, columns_);
  }

  template <class Z>
  Z oriented(const Z& entry) const {
    return is_adjoint_ ? Z(Eigen::numext::conj(entry)) : entry;
  }

  template <class Visit>
  void for_each_place(Visit visit) const {
    if (!has_entries_) return;
    for (const auto [i, j] : factored_->places.list) {
      visit(is_adjoint_ ? j : i, is_adjoint_ ? i : j, factored_->places.is_mirrored && i != j);
    }
  }

  bool has_entries_;
  std::shared_ptr<const Factored<P>> factored_;
  Invert invert_;
  bool is_adjoint_;
  Index rows_ = 0, columns_ = 0;
};

/// Inverts `((I, A), (A^*, 0))` on `(f, g)`, given `least_squares(b)` and some solution
/// `preimage(g)` of `A^* y = g`.
template <class Sparse, class P, class LeastSquares, class Preimage>
void invert_augmented(const Sparse& a, MatrixX<P>& both, LeastSquares least_squares,
                      Preimage preimage) {
  auto f = both.topRows(a.rows());
  auto g = both.bottomRows(a.cols());
  g = least_squares(MatrixX<P>(f - preimage(MatrixX<P>(g))));
  f -= a * g;
}

/// The least-squares solution with the values `x`, from the system of augmented entries.
template <class Z, class Sparse>
MatrixX<Z> least_squares_solution(LinearSystem<Plain<Z>> system, const Entries<Z>& entries,
                                  const Sparse& a, const MatrixX<Z>& b,
                                  const MatrixX<Plain<Z>>& x) {
  MatrixX<Z> padded = MatrixX<Z>::Zero(a.rows() + a.cols(), b.cols());
  padded.topRows(a.rows()) = b;
  MatrixX<Plain<Z>> both(padded.rows(), padded.cols());
  both.topRows(a.rows()) = plain_values(b);
  both.topRows(a.rows()) -= a * x;
  both.bottomRows(a.cols()) = x;
  return system.template solution<Z>(entries.parts, padded, both).bottomRows(a.cols());
}

/// The right side of a solve, which is read once since an expression records as it is read.
template <class Z, class B>
MatrixX<Z> right_side(Index rows, Index columns, const B& b) {
  if (b.rows() != rows) throw_wrong_system(rows, columns, b.rows(), b.cols());
  return b.template cast<Z>();
}

/// What Eigen's sparse solvers have in common.
template <class Derived, class Matrix>
class SparseSolver : public Eigen::SparseSolverBase<Derived> {
 public:
  using MatrixType = Matrix;
  using Scalar = typename Matrix::Scalar;
  using RealScalar = PartOf<Scalar>;
  using StorageIndex = typename Matrix::StorageIndex;
  static constexpr int ColsAtCompileTime = Matrix::ColsAtCompileTime;
  static constexpr int MaxColsAtCompileTime = Matrix::MaxColsAtCompileTime;

  Index rows() const { return rows_; }
  Index cols() const { return columns_; }

 protected:
  using PlainMatrix = Eigen::SparseMatrix<Plain<Scalar>, Eigen::ColMajor, StorageIndex>;

  void set_size(const auto& a) {
    rows_ = a.rows();
    columns_ = a.cols();
    this->m_isInitialized = true;
  }

  Entries<Scalar> entries_;
  Index rows_ = 0, columns_ = 0;
};

}  // namespace leangrad::detail::solvers
/// @endcond
