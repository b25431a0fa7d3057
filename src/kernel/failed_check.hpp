#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail {

/// Finds where a launch failed its checks, and throws DomainError with the index and the value.
/// Kernels only count failures, so that the valid case pays little.
[[noreturn]] void throw_failed_check(const Launch& failed);

/// The same once those are known.
[[noreturn]] void throw_failed_check(const char* operation, const Check& check, double value,
                                     const Shape& index);

/// A new value, which is true where the check fails.
Value append_failure(Graph& graph, const Check& check);

}  // namespace leangrad::detail
