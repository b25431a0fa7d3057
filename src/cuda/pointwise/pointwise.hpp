#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail::gpu {

bool run_pointwise(const Launch& launch);

/// The most storage that it holds meanwhile.
std::size_t pointwise_workspace(const Launch& launch);

}  // namespace leangrad::detail::gpu
