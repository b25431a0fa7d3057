/// @file
/// While compile() records, what depends on the arguments has no elements. Nothing here is public.
#pragma once

#include <cstdint>

namespace leangrad {

class Tensor;

namespace detail {

/// The number of the script that this thread is recording, or 0.
std::uint64_t current_script() noexcept;

/// How many calls this thread has made whose pullbacks jacobian() must run once for each row.
std::uint64_t unbatchable_calls() noexcept;

bool is_symbolic(const Tensor& x) noexcept;

}  // namespace detail
}  // namespace leangrad
