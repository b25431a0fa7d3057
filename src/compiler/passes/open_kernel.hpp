// A kernel while passes edit it. Its inputs may lie anywhere in its graph, and its windows name
// their values. They have the rank of its space, with size 1 wherever they are broadcast or summed.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// Larger kernels would outgrow the executor's fast path for few elements.
inline constexpr std::size_t most_fused_operands = 512;
inline constexpr std::size_t most_fused_instructions = 2048;

/// `window`, which broadcasts to `space`, without the unit axes of that space.
Window aligned(Window window, const Shape& space);

Shape without_unit_axes(const Shape& space);

/// If two windows have the same elements, the axis of the second for each axis of the first, which
/// must have no unit axes.
std::optional<std::vector<int>> matching_axes(const Window& first, const Window& second);

/// A window with these of its axes, which has size 1 wherever it is broadcast.
Window permuted(Window window, const std::vector<int>& axes);

/// As open_kernels() and close_kernels(). The second says whether it had to build a program.
void open_kernel(Step& kernel);
bool close_kernel(Step& kernel);

/// The value that a window feeds. It becomes a read of the kernel unless it is one already.
Value load(Step& kernel, Window window);

/// What a later read of an elementwise write gets, if it need not go through memory.
bool is_forwardable(const Script& script, const Step& kernel, const Window& write);
Value forwarded(const Script& script, Step& kernel, const Window& write, Value value);

/// The values of its writes and its checks.
std::vector<Value> roots_of(const Step& kernel);

/// Appends the `wanted` values of one kernel to another, and returns their new names.
std::vector<Value> copy_values(const Step& from, const std::vector<bool>& wanted, Step& to,
                               const std::function<Value(const Window&)>& read);
void copy_checks(const Step& from, const std::vector<Value>& renamed, Step& to);

/// Drops the instructions and reads that nothing needs, and puts the inputs first.
void trim(Step& kernel);

}  // namespace leangrad::detail
