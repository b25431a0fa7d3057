#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail {

/// Shares a batch of matrix products among threads. See Backend::matmul.
void multiply_batch(const View& a, const View& b, const View& out, Zeros zeros);

}  // namespace leangrad::detail
