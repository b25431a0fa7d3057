/// @file
/// Watches a long run, and stops it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

namespace leangrad::infer {

/// How far a run has come.
struct Progress {
  std::int64_t done;                          ///< Its steps so far, over all chains.
  std::int64_t total;                         ///< How many it is to take.
  std::optional<double> loss = std::nullopt;  ///< That of SVI's last step.
  std::int64_t divergences = 0;               ///< Those of NUTS since its warm-up.
};

/// How to follow a run of SVI or NUTS, and stop it early. A run that is stopped returns what it
/// has.
struct Monitor {
  /// It is called after each step, from one thread at a time, and returns whether to go on.
  std::function<bool(const Progress&)> callback = nullptr;
  /// The run stops soon after this becomes true. Any thread or signal handler may set it.
  const std::atomic<bool>* cancel = nullptr;
  /// Whether it draws a bar, if standard error is a terminal.
  bool progress_bar = true;
};

}  // namespace leangrad::infer
