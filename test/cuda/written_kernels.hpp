#pragma once

#include "cuda/device/kernels.hpp"

namespace leangrad::detail::gpu {

/// Calls `visit(kernel)` with one of each, whose arguments are all zero. CMake finds their names.
template <class Visit>
void for_each_written_kernel(Visit visit) {
  [&]<class... Kernels>(Kernels... each) { (visit(each), ...); }(WRITTEN_KERNELS);
}

}  // namespace leangrad::detail::gpu
