// Runs code that cannot be a plan, since it reads values or runs only once, in a plan's memory.
#pragma once

#include <cstddef>
#include <functional>

namespace leangrad::detail {

/// Does `work`, with all its large tensors deferred if there is a budget. It throws what `work`
/// would, and where it would. Any Generator that it draws from must be made inside it.
void run_within_budget(std::size_t budget_bytes, const std::function<void()>& work);

/// For a function whose recording was abandoned.
[[noreturn]] void throw_cannot_keep_budget(const char* cause);

inline constexpr const char* refers_to_local =
    "a rule or a lambda refers to a local variable; capture by value";

}  // namespace leangrad::detail
