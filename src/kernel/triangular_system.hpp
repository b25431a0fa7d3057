// A Solve with its operands, as both backends' solvers read it.
#pragma once

#include "core/small_vector.hpp"
#include "kernel/primitive.hpp"
#include "kernel/special/substitution.hpp"

namespace leangrad::detail {

struct TriangularSystem : primitive::Solve {
  TriangularSystem(const Solve& solve, Views reads)
      : Solve(solve), factor(*reads[0]), permutation(reads.size() > 2 ? reads[2] : nullptr) {
    if (has_second) triangles.push_back(second);
  }

  const View& factor;
  const View* permutation;
  SmallVector<Triangle, 2> triangles = {first};
};

inline TriangleWalk walk_of(const Triangle& triangle, const View& factor) {
  const std::int64_t last = factor.shape[-1] - 1;
  const std::int64_t down = factor.strides[triangle.transposed ? -1 : -2];
  const std::int64_t across = factor.strides[triangle.transposed ? -2 : -1];
  if (triangle.upper == triangle.transposed) return {0, down, across, 0, 1, triangle.unit_diagonal};
  return {last * (down + across), -down, -across, last, -1, triangle.unit_diagonal};
}

}  // namespace leangrad::detail
