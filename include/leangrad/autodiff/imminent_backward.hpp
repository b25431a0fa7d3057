/// @file
/// Tells rules that the backward pass follows at once. Nothing here is public.
#pragma once

#include <utility>

namespace leangrad::detail {

/// While one lives, one rule may keep its working storage, where it would spend time to shrink it.
class ImminentBackward {
 public:
  ImminentBackward() : outer_(std::exchange(is_unclaimed_, true)) {}
  ~ImminentBackward() { is_unclaimed_ = outer_; }
  ImminentBackward(const ImminentBackward&) = delete;
  ImminentBackward& operator=(const ImminentBackward&) = delete;

  /// Whether the caller is that rule.
  static bool claim() { return std::exchange(is_unclaimed_, false); }

 private:
  static inline constinit thread_local bool is_unclaimed_ = false;
  bool outer_;
};

}  // namespace leangrad::detail
