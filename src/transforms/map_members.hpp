#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "leangrad/compiler/frame.hpp"

namespace leangrad::detail {

/// The stacked results of `function` for each of `members`. The frame's tensors that are `mapped`
/// have the members along their first axis, and its generators advance as in a loop.
std::vector<Tensor> map_members(const std::function<std::vector<Tensor>(Frame&)>& function,
                                Frame& frame, const std::vector<bool>& mapped,
                                std::int64_t members);

}  // namespace leangrad::detail
