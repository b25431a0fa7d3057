// What surrounds cuSOLVER's QR factors and eigensystems. It works on column-major copies in f64.
// Signs are fixed as on the CPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/non_finite.hpp"
#include "cuda/device/arrays.hpp"

namespace leangrad::detail::gpu {

/// Called for each column. The reflections square their entries, so it is first brought to size 1.
struct ScaleColumns {
  static constexpr const char* name = "ScaleColumns";
  double* a;
  double* sizes;
  Index rows;

  void operator()(Index i) const {
    double* column = a + i * rows;
    double size = 0x1p-1022;
    for (Index k = 0; k < rows; ++k) size = std::max(size, std::abs(load(column + k)));
    for (Index k = 0; k < rows; ++k) store(column + k, load(column + k) / size);
    store(sizes + i, size);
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

/// Called for each matrix. Its size is NaN if its lower triangle is not finite.
struct MeasureSymmetric {
  static constexpr const char* name = "MeasureSymmetric";
  Array given;
  double* sizes;
  Index n;

  void operator()(Index i) const {
    double size = 0x1p-1022;
    for (Index row = 0; row < n; ++row) {
      for (Index column = 0; column <= row; ++column) {
        const double element = given.real_at((i * n + row) * n + column);
        size = std::isfinite(element) ? std::max(size, std::abs(element)) : not_a_number;
      }
    }
    store(sizes + i, size);
  }
};

/// Called for each element. The solver gets zeros in place of a matrix that is not finite.
struct ScaleSymmetric {
  static constexpr const char* name = "ScaleSymmetric";
  Array given;
  const double* sizes;
  double* a;
  Index n;

  void operator()(Index i) const {
    const double size = load(sizes + i / (n * n));
    const Index beyond = std::max<Index>(i % n - i / n % n, 0);
    store(a + i, std::isnan(size) ? 0 : given.real_at(i + beyond * (n - 1)) / size);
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
    const double size = load(statuses + matrix) == 0 ? load(sizes + matrix) : not_a_number;
    const double sign = std::isnan(size) ? size : (highest < -lowest ? -1 : 1);
    for (Index k = 0; k < n; ++k)
      vectors.set_real((matrix * n + k) * n + i % n, sign * load(column + k));
    values.set_real(i, size * load(found + i));
  }
};

}  // namespace leangrad::detail::gpu
