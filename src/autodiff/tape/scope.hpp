#pragma once

#include <memory>
#include <string>

namespace leangrad::detail {

/// Whether this thread may have an open Scope.
inline constinit thread_local bool has_scopes = false;

/// The path of this thread's innermost Scope, or null.
std::shared_ptr<const std::string> current_scope() noexcept;

}  // namespace leangrad::detail
