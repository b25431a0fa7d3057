// Which steps of a script must come before which. Any order that keeps to this gives its results.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/script/script.hpp"
#include "core/small_vector.hpp"

namespace leangrad::detail {

struct Dependency {
  std::size_t step;
  std::size_t buffer;  // Which both touch. It is nowhere if only their effects must stay in order.
};

struct Dependencies {
  explicit Dependencies(const Script& script);

  /// For each step, the earlier ones that it needs and the later ones that need it.
  std::vector<SmallVector<Dependency, 4>> before, after;
};

/// Keeps the steps that are listed, in that order.
void reorder(Script& script, const std::vector<std::size_t>& order);

}  // namespace leangrad::detail
