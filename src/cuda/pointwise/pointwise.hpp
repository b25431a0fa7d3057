#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail::gpu {

bool run_pointwise(const Launch& launch);

}  // namespace leangrad::detail::gpu
