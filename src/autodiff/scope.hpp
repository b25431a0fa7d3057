#pragma once

#include <memory>
#include <string>

namespace leangrad::detail {

/// The path of this thread's innermost Scope, or null.
std::shared_ptr<const std::string> current_scope() noexcept;

}  // namespace leangrad::detail
