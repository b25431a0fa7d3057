// Runs a pointwise program into outputs that exist already.
#pragma once

#include <cstdint>
#include <span>

#include "kernel/backend.hpp"

namespace leangrad::detail {

/// Runs any program over any space. Throws DomainError if one of its checks fails.
void launch(const Launch& request);

/// The same, but it only says whether the checks passed, which needs no storage.
bool try_launch(const Launch& request);

/// The most storage that try_launch() holds while it runs. It reads only the operands' layouts.
std::size_t workspace_bytes_of(const Launch& request);

/// The program in primitives that a launch over `numel` elements runs for `program`.
const Program& as_launched(const Program& program, std::span<const Argument> inputs,
                           std::int64_t numel);

/// Writes `from` into `to`: broadcast, converted or summed, as their shapes and dtypes require.
void copy_into(const char* operation, const Argument& from, const View& to);

}  // namespace leangrad::detail
