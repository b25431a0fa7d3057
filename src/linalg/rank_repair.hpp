// Moves singular matrices to regular ones by updates of low rank.
#pragma once

#include <cstdint>
#include <optional>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

inline constexpr std::int64_t most_repaired_rank = 3;

/// For each member of `a` that is singular or nearly so, a matrix E of the rank that it lacks, such
/// that `a + t E` is regular for |t| >= 1. It is zero for the other members.
struct RankRepair {
  Tensor update;
  Tensor rank;  // Of each update. It is above `most_repaired_rank` only where LU failed.
};

/// Nothing, if no member needs it. The arguments are untracked, and the last two come from LU.
std::optional<RankRepair> rank_repair(const Tensor& a, const Tensor& inverse_transposed,
                                      const Tensor& info);

}  // namespace leangrad::detail
