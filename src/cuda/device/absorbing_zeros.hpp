// What follows cuBLAS where zeros absorb. Each thread looks at its part of the result, and computes
// it again with mul0 if it has a NaN, so the host never has to ask.
#pragma once

#include <array>
#include <cmath>

#include "cuda/device/arrays.hpp"
#include "kernel/special/substitution.hpp"

namespace leangrad::detail::gpu {

/// Called for each element of a product.
struct RedoProduct {
  static constexpr const char* name = "RedoProduct";
  enum Operand : std::uint8_t { in_a, in_b, in_out };

  Array a, b, out;
  Space<3> elements, terms;

  void operator()(Index i) const {
    const auto element = elements.locate(i);
    if (!std::isnan(out.real_at(element[in_out]))) return;
    double sum = 0;
    for (Index k = 0; k < terms.count && !std::isnan(sum); ++k) {
      const auto term = terms.locate(k, element);
      sum += absorbing_product(a.real_at(term[in_a]), b.real_at(term[in_b]));
    }
    out.set_real(element[in_out], sum);
  }
};

/// Called for each column of a solution.
struct RedoSolve {
  static constexpr const char* name = "RedoSolve";
  enum Operand : std::uint8_t { in_b, in_x, in_factor, in_permutation };

  Array b, x, factor;
  const Index* permutation;  // Null if the rows are in order.
  bool permutes_result;
  Fibers<4> columns;
  std::array<TriangleWalk, 2> walks;
  int walk_count;

  void operator()(Index i) const {
    const auto column = columns.locate(i);
    const auto at = [&](Operand array, Index row) {
      if (permutation != nullptr && permutes_result == (array == in_x))
        row = load(permutation + column[in_permutation] + row * columns.steps[in_permutation]);
      return column[array] + row * columns.steps[array];
    };
    const auto get = [&](Index row) { return x.real_at(at(in_x, row)); };
    const auto set = [&](Index row, double value) { x.set_real(at(in_x, row), value); };
    bool has_nan = false;
    for (Index row = 0; row < columns.length && !has_nan; ++row) has_nan = std::isnan(get(row));
    if (!has_nan) return;

    for (Index row = 0; row < columns.length; ++row) set(row, b.real_at(at(in_b, row)));
    for (int k = 0; k < walk_count; ++k) {
      substitute_with_mul0(
          walks[k], columns.length, [&](Index j) { return factor.real_at(column[in_factor] + j); },
          get, set);
    }
  }
};

}  // namespace leangrad::detail::gpu
