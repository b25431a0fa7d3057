// What surrounds cuSOLVER's orthogonal factorisations. It works on column-major copies in f64.
// Signs are fixed as on the CPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/non_finite.hpp"
#include "cuda/device/arrays.hpp"

namespace leangrad::detail::gpu {

/// Called for each element. Reflections square their entries, so each run is first brought to
/// size 1.
struct DivideBySizes {
  static constexpr const char* name = "DivideBySizes";
  double* a;
  const double* sizes;  // The largest magnitude in each run.
  Index run;
  bool clears_not_finite;

  void operator()(Index i) const {
    const double size = load(sizes + i / run);
    const bool is_cleared = size == 0 || (clears_not_finite && !std::isfinite(size));
    store(a + i, is_cleared ? 0 : load(a + i) / size);
  }
};

/// Called for each element of R. It gives the diagonal no negative entry, and notes the signs.
struct TakeR {
  static constexpr const char* name = "TakeR";
  const double* a;
  const double* sizes;
  double* signs;
  Array r;
  Index rows, columns;

  void operator()(Index i) const {
    const Index first = i / (columns * columns) * columns;
    const Index row = i / columns % columns;
    const Index column = i % columns;
    if (column < row) return r.set_real(i, 0);
    const double sign = load(a + (first + row) * rows + row) < 0 ? -1 : 1;
    r.set_real(i, sign * load(a + (first + column) * rows + row) * load(sizes + first + column));
    if (column == row) store(signs + first + row, sign);
  }
};

/// Called for each element of Q.
struct TakeQ {
  static constexpr const char* name = "TakeQ";
  const double* a;
  const double* signs;
  Array q;
  Index rows, columns;

  void operator()(Index i) const {
    const Index column = i / (rows * columns) * columns + i % columns;
    q.set_real(i, load(signs + column) * load(a + column * rows + i / columns % rows));
  }
};

/// Called for each element. Only the lower triangle is read.
struct Symmetrise {
  static constexpr const char* name = "Symmetrise";
  Array given;
  double* a;
  Index n;

  void operator()(Index i) const {
    const Index beyond = std::max<Index>(i % n - i / n % n, 0);
    store(a + i, given.real_at(i + beyond * (n - 1)));
  }
};

/// Called for each eigenvector, whose largest entry becomes positive.
struct TakeEigensystem {
  static constexpr const char* name = "TakeEigensystem";
  const double* a;
  const double* found;
  const double* sizes;
  const int* statuses;
  Array vectors, values;
  Index n;

  void operator()(Index i) const {
    const Index matrix = i / n;
    const double* column = a + i * n;
    double lowest = 0;
    double highest = 0;
    for (Index k = 0; k < n; ++k) {
      lowest = std::min(lowest, load(column + k));
      highest = std::max(highest, load(column + k));
    }
    const bool is_found = load(statuses + matrix) == 0 && std::isfinite(load(sizes + matrix));
    const double size = is_found ? load(sizes + matrix) : not_a_number;
    const double sign = std::isnan(size) ? size : (highest < -lowest ? -1 : 1);
    for (Index k = 0; k < n; ++k)
      vectors.set_real((matrix * n + k) * n + i % n, sign * load(column + k));
    values.set_real(i, size * load(found + i));
  }
};

/// Called for each right singular vector, whose largest entry becomes positive. It notes the signs,
/// which are NaN for a matrix that failed.
struct TakeRightVectors {
  static constexpr const char* name = "TakeRightVectors";
  const double* v;
  const double* found;
  const double* sizes;
  const int* statuses;
  double* signs;
  Array vh, values;
  Index n;
  bool is_transposed;

  void operator()(Index i) const {
    const Index matrix = i / n;
    const double* first = is_transposed ? v + matrix * n * n + i % n : v + i * n;
    const Index step = is_transposed ? n : 1;
    double lowest = 0;
    double highest = 0;
    for (Index k = 0; k < n; ++k) {
      lowest = std::min(lowest, load(first + k * step));
      highest = std::max(highest, load(first + k * step));
    }
    const bool is_found = load(statuses + matrix) == 0 && std::isfinite(load(sizes + matrix));
    const double size = is_found ? load(sizes + matrix) : not_a_number;
    const double sign = std::isnan(size) ? size : (highest < -lowest ? -1 : 1);
    for (Index k = 0; k < n; ++k) vh.set_real(i * n + k, sign * load(first + k * step));
    values.set_real(i, size * load(found + i));
    store(signs + i, sign);
  }
};

/// Called for each element of U. Columns past the first `n` take the sign of the last of those.
struct TakeLeftVectors {
  static constexpr const char* name = "TakeLeftVectors";
  const double* found;
  const double* signs;
  Array u;
  Index rows, columns, n;
  Index stride;  // From one matrix in `found` to the next.

  void operator()(Index i) const {
    const Index matrix = i / (rows * columns);
    const Index column = i % columns;
    const double sign = load(signs + matrix * n + std::min<Index>(column, n - 1));
    u.set_real(i, sign * load(found + matrix * stride + column * rows + i / columns % rows));
  }
};

}  // namespace leangrad::detail::gpu
