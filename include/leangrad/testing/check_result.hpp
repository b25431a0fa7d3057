/// @file
/// What the checks of derivatives give.
#pragma once

#include <string>

namespace leangrad::testing {

/// The outcome of check_rule() or check_gradient().
struct CheckResult {
  /// The first failure, with its worst element. It is empty if there is none.
  std::string failure;

  /// Whether the check passed.
  explicit operator bool() const noexcept { return failure.empty(); }
};

}  // namespace leangrad::testing
