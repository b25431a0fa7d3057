// Notices the ranks that some work communicates with, so that a loop around it can stop on all of
// them at once.
#pragma once

#include <memory>
#include <utility>
#include <vector>

namespace leangrad::detail {

class Group;

/// It watches the thread that makes it, while it lives.
class RankScope {
 public:
  RankScope() : outer_(std::exchange(current_, this)) {}
  ~RankScope() { current_ = outer_; }
  RankScope(const RankScope&) = delete;
  RankScope& operator=(const RankScope&) = delete;

  static void note(const std::shared_ptr<Group>& group);

  bool is_alone() const noexcept { return groups_.empty(); }
  /// Whether any rank says so. All must ask.
  bool any(bool says) const;

 private:
  static inline constinit thread_local RankScope* current_ = nullptr;

  RankScope* outer_;
  std::vector<std::shared_ptr<Group>> groups_;
};

}  // namespace leangrad::detail
