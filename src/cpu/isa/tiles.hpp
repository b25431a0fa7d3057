// Matrix products in tiles of six rows by a few vectors. Only `b` is packed, so it is faster than
// Eigen, which packs both, unless the product is long and thin.
#pragma once

#include <algorithm>

#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {

template <class T>
class TiledProduct {
 public:
  static bool suits(const Product& p) {
    // For a tiny product, setting Eigen up costs more than the arithmetic.
    const bool is_tiny = std::max({p.rows, p.columns, p.depth}) <= largest_tiny_product;
    return is_tiny || (p.rows >= 2 * tile_rows && p.columns >= wide && p.depth >= 4);
  }

  explicit TiledProduct(const Product& product) : p_(product) {}

  void run() {
    for (std::int64_t row = 0; row < p_.rows; row += band_rows) {
      for (std::int64_t k = 0; k < p_.depth; k += block_depth) {
        const Block block{row, std::min(p_.rows, row + band_rows), k,
                          std::min(block_depth, p_.depth - k)};
        std::int64_t column = 0;
        for (; column + wide <= p_.columns; column += wide)
          multiply_panel<tile_vectors>(block, column);
        for (; column < p_.columns; column += narrow) multiply_panel<1>(block, column);
      }
    }
  }

 private:
  static constexpr auto narrow = static_cast<std::int64_t>(lanes<T>);
  static constexpr std::int64_t wide = tile_vectors * narrow;
  // The panel of `b` stays in the first-level cache, and the band of `a` in the second.
  static constexpr std::int64_t block_depth = 112;
  static constexpr std::int64_t band_rows = 96 * tile_rows;

  struct Block {
    std::int64_t first_row, end_row, first_k, depth;
  };

  template <std::int64_t Vectors>
  void multiply_panel(const Block& block, std::int64_t column) {
    constexpr std::int64_t width = Vectors * narrow;
    const std::int64_t count = std::min(width, p_.columns - column);
    const std::int64_t across = p_.b.column_stride;
    for (std::int64_t k = 0; k < block.depth; ++k) {
      const T* from = static_cast<const T*>(p_.b.data) + (block.first_k + k) * p_.b.row_stride +
                      column * across;
      if (across == 1 && count == width) {
        unrolled<1, Vectors>([&](auto /*once*/, auto v) {
          hn::Store(hn::LoadU(Tag<T>(), from + v * narrow), Tag<T>(),
                    panel_ + k * width + v * narrow);
        });
      } else {
        for (std::int64_t j = 0; j < width; ++j)
          panel_[k * width + j] = j < count ? from[j * across] : 0;
      }
    }
    std::int64_t row = block.first_row;
    for (; row + tile_rows <= block.end_row; row += tile_rows)
      multiply_tile<tile_rows, Vectors>(block, row, column);
    for (; row + 2 <= block.end_row; row += 2) multiply_tile<2, Vectors>(block, row, column);
    if (row < block.end_row) multiply_tile<1, Vectors>(block, row, column);
  }

  template <std::int64_t Rows, std::int64_t Vectors>
  HWY_FLATTEN void multiply_tile(const Block& block, std::int64_t row, std::int64_t column) const {
    const Tag<T> tag;
    const std::int64_t down = p_.a.row_stride;
    const std::int64_t along = p_.a.column_stride;
    const T* a = static_cast<const T*>(p_.a.data) + row * down + block.first_k * along;
    // The hardware does not foresee the next rows of a column-major `a`.
    const std::int64_t ahead = std::min(3 * Rows, p_.rows - 1 - row) * down;
    Vector<T> sums[Rows][Vectors];
    unrolled<Rows, Vectors>([&](auto r, auto v) { sums[r][v] = hn::Zero(tag); });
    for (const T *b = panel_, *end = b + block.depth * Vectors * narrow; b != end;
         b += Vectors * narrow, a += along) {
      __builtin_prefetch(a + ahead);
      unrolled<Rows, Vectors>([&](auto r, auto v) {
        sums[r][v] =
            hn::MulAdd(hn::Set(tag, a[r * down]), hn::Load(tag, b + v * narrow), sums[r][v]);
      });
    }

    const bool adds = p_.accumulate || block.first_k > 0;
    const auto count = static_cast<std::size_t>(p_.columns - column);
    T* const corner = static_cast<T*>(p_.out) + row * p_.out_stride + column;
    unrolled<Rows, Vectors>([&, stride = p_.out_stride](auto r, auto v) {
      T* out = corner + r * stride + v * narrow;
      if (Vectors == 1 && count < lanes<T>)
        return store_some<T>(adds ? hn::Add(sums[r][v], load_some(out, count)) : sums[r][v], out,
                             count);
      hn::StoreU(adds ? hn::Add(sums[r][v], hn::LoadU(tag, out)) : sums[r][v], tag, out);
    });
  }

  const Product& p_;
  alignas(64) T panel_[block_depth * wide];
};

}  // namespace leangrad::detail::isa
