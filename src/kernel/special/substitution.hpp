// Substitution in which zeros absorb infinities and NaN. Both backends compile this file.
#pragma once

#include <cstdint>

#include "kernel/special/absorbing_product.hpp"

namespace leangrad::detail {

/// A triangle as a lower one. An upper triangle is read from its last row and column.
struct TriangleWalk {
  std::int64_t corner, down, across;  // In the factor.
  std::int64_t first_row, row_step;   // In the right-hand side, counted in rows.
  bool unit_diagonal;
};

/// Solves for one column of n rows in place, through `x(row)` and `set_x(row, value)`.
template <class Factor, class Get, class Set>
void substitute_with_mul0(const TriangleWalk& walk, std::int64_t n, Factor factor, Get x,
                          Set set_x) {
  for (std::int64_t i = 0; i < n; ++i) {
    const std::int64_t row = walk.first_row + i * walk.row_step;
    std::int64_t at = walk.corner + i * walk.down;
    double rest = x(row);
    for (std::int64_t j = 0; j < i; ++j, at += walk.across) {
      rest -= absorbing_product<double>(factor(at), x(walk.first_row + j * walk.row_step));
    }
    set_x(row, walk.unit_diagonal || rest == 0 ? rest : rest / factor(at));
  }
}

}  // namespace leangrad::detail
