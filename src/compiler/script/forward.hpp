#pragma once

#include <vector>

#include "leangrad/compiler/frame.hpp"

namespace leangrad::detail {

using Tensors = std::vector<Tensor>;

/// The results. Throws TapeError if they are tracked although no input is.
Tensors run_forward(const char* name, const Replay& replay, Frame& frame);

}  // namespace leangrad::detail
