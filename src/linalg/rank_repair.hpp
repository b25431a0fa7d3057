#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// For each singular member of `a`, a matrix E of the rank that it lacks, such that `a + t E` is
/// regular for |t| >= 1. It is zero for the members whose `info` is zero.
struct RankRepair {
  Tensor update;
  Tensor rank;  // Of each update.
};

RankRepair rank_repair(const Tensor& a, const Tensor& info);

}  // namespace leangrad::detail
