// What surrounds the libraries' Cholesky and LU factors and their solves. Pivots are judged as on
// the CPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/non_finite.hpp"
#include "cuda/device/arrays.hpp"
#include "kernel/special/hidden_pivots.hpp"

namespace leangrad::detail::gpu {

/// The addresses that a batched routine takes.
struct ListAddresses {
  static constexpr const char* name = "ListAddresses";
  char** list;
  char* base;
  Space<1> members;  // In bytes.
  Index first;

  void operator()(Index i) const { store(list + i, base + members.locate(first + i)[0]); }
};

enum Pivot : std::uint8_t { good_pivot, bad_pivot, doubtful_pivot };

/// A contiguous batch of row-major square matrices, with flags that start as zeros.
struct Squares {
  Array a;
  Index n;
  std::uint8_t* bad_pivots;  // A Pivot for each row.
  std::uint8_t* not_finite;  // One for each matrix.

  /// A pivot is as good as zero if it is no larger than this share of what was subtracted from it.
  double rounding() const { return a.type == Array::Type::single ? 0x1p-21 : 0x1p-50; }
};

/// Called for each element.
struct TransposeSquares {
  static constexpr const char* name = "TransposeSquares";
  Squares squares;
  bool notes_not_finite;

  void operator()(Index i) const {
    const auto& [a, n, bad_pivots, not_finite] = squares;
    const Index row = i / n % n;
    const Index column = i % n;
    if (column > row) return;
    const Index mirror = i + (column - row) * (n - 1);
    const double below = a.real_at(i);
    const double above = a.real_at(mirror);
    a.set_real(i, above);
    a.set_real(mirror, below);
    if (notes_not_finite && !(std::isfinite(below) && std::isfinite(above)))
      store(not_finite + i / (n * n), 1);
  }
};

/// Called for each row. It also clears the upper triangle.
struct JudgeCholesky {
  static constexpr const char* name = "JudgeCholesky";
  Squares squares;
  const int* statuses;

  void operator()(Index i) const {
    const auto& [a, n, bad_pivots, not_finite] = squares;
    const Index row = i % n;
    double subtracted = 0;
    for (Index j = 0; j < row; ++j) subtracted += a.real_at(i * n + j) * a.real_at(i * n + j);
    for (Index j = row + 1; j < n; ++j) a.set_real(i * n + j, 0);
    const double pivot = a.real_at(i * n + row);
    const bool is_good =
        pivot > 0 && std::isfinite(pivot) && pivot * pivot > squares.rounding() * subtracted;
    if (!is_good || load(statuses + i / n) == row + 1) {
      store(bad_pivots + i, bad_pivot);
    } else if (is_doubtful_pivot(pivot * pivot, subtracted, squares.rounding())) {
      store(bad_pivots + i, doubtful_pivot);
    }
  }
};

/// Called for each row.
struct JudgeLu {
  static constexpr const char* name = "JudgeLu";
  Squares squares;

  void operator()(Index i) const {
    const auto& [a, n, bad_pivots, not_finite] = squares;
    const Index row = i % n;
    const Index corner = (i - row) * n;
    double noise = 0;
    double column = 0;
    for (Index j = 0; j < row; ++j) {
      const double above = std::abs(a.real_at(corner + j * n + row));
      noise += squares.rounding() * std::abs(a.real_at(i * n + j) * above);
      column = std::max(column, above);
    }
    const double pivot = a.real_at(i * n + row);
    if (std::isfinite(pivot) && std::abs(pivot) <= noise) {
      store(bad_pivots + i, bad_pivot);
    } else if (is_doubtful_pivot(pivot, column, squares.rounding())) {
      store(bad_pivots + i, doubtful_pivot);
    }
  }
};

/// Called for each matrix.
struct FindBadPivots {
  static constexpr const char* name = "FindBadPivots";
  Squares squares;
  Index* info;
  bool is_cholesky;
  double* room;  // Two numbers for each row.

  void operator()(Index i) const {
    const auto& [a, n, bad_pivots, not_finite] = squares;
    Index first = 0;
    bool has_doubt = false;
    for (; first < n && load(bad_pivots + i * n + first) != bad_pivot; ++first)
      has_doubt = has_doubt || load(bad_pivots + i * n + first) == doubtful_pivot;
    if (first == n && has_doubt) {
      const auto elements = [&](Index row, Index column) {
        return squares.a.real_at((i * squares.n + row) * squares.n + column);
      };
      const Index status =
          TriangularFactors<decltype(elements)>{elements, n, is_cholesky}.hidden_pivot(
              squares.rounding(), own_array(room + 2 * i * n, 2 * n));
      if (status != 0) first = status - 1;
    }
    // Such a matrix is not known to be singular, and a zero pivot may have kept NaN from spreading.
    const bool is_unknown = first < n && load(not_finite + i) != 0;
    for (Index k = 0; is_unknown && k < n * n; ++k) a.set_real(i * n * n + k, not_a_number);
    store(info + i, first < n && !is_unknown ? first + 1 : 0);
  }
};

/// Called for each matrix. The libraries list the row, counted from 1, that each was swapped with.
struct ApplySwaps {
  static constexpr const char* name = "ApplySwaps";
  const Index* swaps;
  bool are_narrow;  // The batched routine lists them in 32 bits.
  Index n;
  Index* permutations;

  void operator()(Index i) const {
    Index* rows = permutations + i * n;
    for (Index k = 0; k < n; ++k) store(rows + k, k);
    for (Index k = 0; k < n; ++k) {
      // A search for a pivot among NaN may name any row.
      const Index at = i * n + k;
      const Index other =
          (are_narrow ? load(reinterpret_cast<const int*>(swaps) + at) : load(swaps + at)) - 1;
      if (other < 0 || other >= n) continue;
      const Index moved = load(rows + other);
      store(rows + other, load(rows + k));
      store(rows + k, moved);
    }
  }
};

/// Moves right-hand sides into column-major panels, or solutions out of them.
struct MovePanels {
  static constexpr const char* name = "MovePanels";
  enum Operand : std::uint8_t { in_array, in_permutation };

  Array array, panels;
  bool fills_panels;
  const Index* permutation;  // Null if the rows are in order.
  Fibers<2> matrices;        // A fiber is one column.
  Space<2> columns;
  Index first_matrix, first_column, width;

  void operator()(Index i) const {
    const Index column = i / matrices.length;
    const auto starts = columns.locate(first_column + column % width,
                                       matrices.locate(first_matrix + column / width));
    Index row = i % matrices.length;
    if (permutation != nullptr)
      row = load(permutation + starts[in_permutation] + row * matrices.steps[in_permutation]);
    const Index at = starts[in_array] + row * matrices.steps[in_array];
    fills_panels ? panels.set_bits(i, array.bits_at(at)) : array.set_bits(at, panels.bits_at(i));
  }
};

}  // namespace leangrad::detail::gpu
