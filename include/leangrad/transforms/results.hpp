/// @file
/// Takes the result of a replayed call apart, and puts it together. Nothing here is public.
#pragma once

#include "leangrad/compiler/frame.hpp"
#include "leangrad/core/tree.hpp"

namespace leangrad::detail {

/// The leaves of a result. The frame gets its skeleton.
template <class Result>
std::vector<Tensor> leaves_of_result(Result result, Frame& frame, bool only_defined) {
  std::vector<Tensor> leaves;
  frame.skeleton = std::make_shared<Skeleton<Result>>(std::move(result), &leaves, only_defined);
  return leaves;
}

template <class Result>
Result result_from(const AnySkeleton& skeleton, std::span<Tensor> leaves) {
  return static_cast<const Skeleton<Result>*>(skeleton.get())->with(leaves);
}

}  // namespace leangrad::detail
