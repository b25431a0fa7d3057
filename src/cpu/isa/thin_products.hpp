// Products of a vector and a long matrix with short rows, such as a regression's predictors.
#pragma once

#include <array>

#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {

/// A whole row fits `Vectors` registers of at most 256 bits. The last overlaps the one before it.
template <std::int64_t Vectors>
struct ThinMatrix {
  using Part = hn::CappedTag<double, 4>;
  using Row = std::array<hn::Vec<Part>, Vectors>;
  static constexpr auto width = static_cast<std::int64_t>(hn::MaxLanes(Part()));

  const double* data;
  std::int64_t rows, columns, stride;

  std::int64_t start_of(std::int64_t v) const {
    return v + 1 < Vectors ? v * width : columns - width;
  }

  template <class F>
  HWY_INLINE static void for_each_vector(const F& f) {
    unrolled<1, Vectors>([&](auto /*once*/, auto v) { f(v); });
  }

  /// out = M x
  HWY_FLATTEN void times(const double* x, double* out) const {
    const auto is_repeated =
        hn::FirstN(Part(), static_cast<std::size_t>(Vectors * width - columns));
    Row factors;
    for_each_vector([&](auto v) { factors[v] = hn::LoadU(Part(), x + start_of(v)); });
    for (std::int64_t r = 0; r < rows; ++r) {
      const auto part = [&](std::int64_t v) {
        return hn::LoadU(Part(), data + r * stride + start_of(v));
      };
      auto sum = hn::IfThenZeroElse(is_repeated, hn::Mul(part(Vectors - 1), factors.back()));
      for_each_vector([&](auto v) {
        if (v + 1 < Vectors) sum = hn::MulAdd(part(v), factors[v], sum);
      });
      out[r] = hn::GetLane(hn::SumOfLanes(Part(), sum));
    }
  }

  /// out = x M. It starts from the last row, which times() has most likely left in cache.
  HWY_FLATTEN void weighted_by(const double* x, double* out) const {
    constexpr std::int64_t chains = Vectors <= 3 ? 4 : Vectors <= 6 ? 2 : 1;
    std::array<Row, chains> sums;
    unrolled<chains, Vectors>([&](auto c, auto v) { sums[c][v] = hn::Zero(Part()); });
    const auto add = [&](Row& sum, std::int64_t r) {
      const auto weight = hn::Set(Part(), x[r]);
      for_each_vector([&](auto v) {
        sum[v] = hn::MulAdd(weight, hn::LoadU(Part(), data + r * stride + start_of(v)), sum[v]);
      });
    };
    std::int64_t r = rows;
    while (r >= chains) unrolled<1, chains>([&](auto /*once*/, auto c) { add(sums[c], --r); });
    while (r > 0) add(sums[0], --r);
    unrolled<chains, Vectors>([&](auto c, auto v) {
      if (c > 0) sums[0][v] = hn::Add(sums[0][v], sums[c][v]);
    });
    for_each_vector([&](auto v) { hn::StoreU(sums[0][v], Part(), out + start_of(v)); });
  }
};

/// Does the product of a row and a matrix, and returns true, if the matrix is thin in memory.
template <std::int64_t Vectors = 1>
bool try_thin_product(const Product& p) {
  constexpr std::int64_t most_vectors = 8;
  if constexpr (Vectors > most_vectors) {
    return false;
  } else {
    const bool is_row_major = p.b.column_stride == 1;
    if (p.rows != 1 || p.a.column_stride != 1 || p.accumulate ||
        (!is_row_major && p.b.row_stride != 1))
      return false;
    const ThinMatrix<Vectors> matrix{
        static_cast<const double*>(p.b.data), is_row_major ? p.depth : p.columns,
        is_row_major ? p.columns : p.depth, is_row_major ? p.b.row_stride : p.b.column_stride};
    if (matrix.columns < matrix.width) return false;
    if (matrix.columns > Vectors * matrix.width) return try_thin_product<Vectors + 1>(p);
    const auto* x = static_cast<const double*>(p.a.data);
    auto* out = static_cast<double*>(p.out);
    is_row_major ? matrix.weighted_by(x, out) : matrix.times(x, out);
    return true;
  }
}

}  // namespace leangrad::detail::isa
