// Products of a vector and a long matrix with short rows, such as a regression's predictors.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/isa/simd.hpp"
#include "cpu/kernel_table.hpp"

namespace leangrad::detail::isa {

template <class T>
struct ThinMatrix {
  static constexpr auto width = static_cast<std::int64_t>(lanes<T>);
  static constexpr std::int64_t most_columns = 256;

  const T* data;
  std::int64_t rows, columns, stride;
  const T* end = data + (rows - 1) * stride + columns;

  /// out = M x. As many rows as a vector has lanes are added up across those together.
  HWY_FLATTEN void times(const T* x, T* out) const {
    const std::int64_t whole = (columns - 1) / width * width;
    const auto rest = static_cast<std::size_t>(columns - whole);
    const auto is_in_row = hn::FirstN(Tag<T>(), rest);
    const Vector<T> last = load_before(x + whole, x + columns);
    for (std::int64_t done = 0; done < rows; done += width) {
      const std::int64_t first = std::min(done, rows - width);  // The last rows overlap others.
      const T* corner = data + first * stride;
      Vector<T> sums[width];
      unrolled<width, 1>([&](auto r, auto /*once*/) { sums[r] = hn::Zero(Tag<T>()); });
      for (std::int64_t j = 0; j < whole; j += width) {
        const Vector<T> factors = hn::LoadU(Tag<T>(), x + j);
        unrolled<width, 1>([&](auto r, auto /*once*/) {
          sums[r] = hn::MulAdd(hn::LoadU(Tag<T>(), corner + r * stride + j), factors, sums[r]);
        });
      }
      const auto add_last_parts = [&](const auto& load) {
        unrolled<width, 1>([&](auto r, auto /*once*/) {
          const Vector<T> part = load(corner + r * stride + whole);
          sums[r] = hn::MulAdd(hn::IfThenElseZero(is_in_row, part), last, sums[r]);
        });
      };
      if (end - (corner + (width - 1) * stride + whole) >= width) {
        add_last_parts([](const T* from) { return hn::LoadU(Tag<T>(), from); });
      } else {
        add_last_parts([&](const T* from) { return load_before(from, end); });
      }
      hn::StoreU(across_lanes<width>(sums), Tag<T>(), out + first);
    }
  }

  /// out = x M. It starts from the last rows, which times() has most likely left in cache. The sums
  /// of each band of rows are added up in f64.
  void weighted_by(const T* x, T* out) const {
    constexpr std::int64_t band = 128;
    std::array<double, most_columns + 4 * width> totals;
    std::fill_n(totals.begin(), columns + 4 * width, 0.0);
    for (std::int64_t left = rows; left > 0; left -= band) {
      const std::int64_t begin = std::max<std::int64_t>(left - band, 0);
      for (std::int64_t j = 0; j < columns; j += 4 * width) {
        const ThinMatrix part{data + begin * stride + j, left - begin,
                              std::min(columns - j, 4 * width), stride, end};
        const std::int64_t vectors = (part.columns + width - 1) / width;
        if (vectors == 1) part.template add_rows<1, 8>(x + begin, &totals[j]);
        if (vectors == 2) part.template add_rows<2, 4>(x + begin, &totals[j]);
        if (vectors == 3) part.template add_rows<3, 2>(x + begin, &totals[j]);
        if (vectors == 4) part.template add_rows<4, 2>(x + begin, &totals[j]);
      }
    }
    std::transform(totals.begin(), totals.begin() + columns, out,
                   [](double sum) { return static_cast<T>(sum); });
  }

 private:
  // The last vector of a row runs on into the next, unless the matrix ends there.
  HWY_INLINE static Vector<T> load_before(const T* from, const T* limit) {
    return HWY_LIKELY(limit - from >= width)
               ? hn::LoadU(Tag<T>(), from)
               : load_some(from, static_cast<std::size_t>(limit - from));
  }

  // Each lane of the result has the sum of one vector.
  template <std::int64_t Count>
  HWY_INLINE static Vector<T> across_lanes(const Vector<T>* sums) {
    if constexpr (Count == 1) {
      return *sums;
    } else {
      const Vector<T> low = across_lanes<Count / 2>(sums),
                      high = across_lanes<Count / 2>(sums + Count / 2);
      return hn::Add(hn::ConcatEven(Tag<T>(), high, low), hn::ConcatOdd(Tag<T>(), high, low));
    }
  }

  template <std::int64_t Vectors, std::int64_t Chains>
  HWY_FLATTEN void add_rows(const T* weights, double* totals) const {
    Vector<T> sums[Chains][Vectors];
    unrolled<Chains, Vectors>([&](auto c, auto v) { sums[c][v] = hn::Zero(Tag<T>()); });
    const auto add = [&](Vector<T>& sum, std::int64_t row, auto v) {
      const T* from = data + row * stride + v * width;
      const Vector<T> part = v + 1 < Vectors ? hn::LoadU(Tag<T>(), from) : load_before(from, end);
      sum = hn::MulAdd(hn::Set(Tag<T>(), weights[row]), part, sum);
    };
    std::int64_t row = 0;
    for (; row + Chains <= rows; row += Chains)
      unrolled<Chains, Vectors>([&](auto c, auto v) { add(sums[c][v], row + c, v); });
    for (; row < rows; ++row)
      unrolled<1, Vectors>([&](auto c, auto v) { add(sums[c][v], row, v); });

    T all[Vectors * width];
    unrolled<Chains, Vectors>([&](auto c, auto v) {
      if (c > 0) sums[0][v] = hn::Add(sums[0][v], sums[c][v]);
      if (c + 1 == Chains) hn::StoreU(sums[0][v], Tag<T>(), all + v * width);
    });
    for (std::int64_t j = 0; j < Vectors * width; ++j) totals[j] += all[j];
  }
};

/// Does the product of a row and a matrix, and returns true, if the matrix is thin in memory.
template <class T>
bool try_thin_product(const Product& p) {
  const bool is_row_major = p.b.column_stride == 1;
  if (p.rows != 1 || p.a.column_stride != 1 || p.accumulate ||
      (!is_row_major && p.b.row_stride != 1))
    return false;
  const ThinMatrix<T> matrix{static_cast<const T*>(p.b.data), is_row_major ? p.depth : p.columns,
                             is_row_major ? p.columns : p.depth,
                             is_row_major ? p.b.row_stride : p.b.column_stride};
  if (matrix.columns < 2 || matrix.columns > matrix.most_columns || matrix.rows < matrix.width)
    return false;
  const auto* x = static_cast<const T*>(p.a.data);
  auto* out = static_cast<T*>(p.out);
  is_row_major ? matrix.weighted_by(x, out) : matrix.times(x, out);
  return true;
}

}  // namespace leangrad::detail::isa
