#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail {

/// Finds where a launch failed its checks, and throws DomainError with the index and the value.
/// Kernels only count failures, so that the valid case pays little.
[[noreturn]] void throw_failed_check(const Launch& failed);

}  // namespace leangrad::detail
