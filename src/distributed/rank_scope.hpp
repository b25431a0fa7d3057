// Notices the ranks that some work communicates with, so that a loop around it can stop on all of
// them at once.
#pragma once

#include <memory>
#include <utility>
#include <vector>

namespace leangrad::detail {

class Group;

/// It watches the thread that makes it, while it lives.
class Company {
 public:
  Company() : outer_(std::exchange(current_, this)) {}
  ~Company() { current_ = outer_; }
  Company(const Company&) = delete;
  Company& operator=(const Company&) = delete;

  static void note(const std::shared_ptr<Group>& group);

  bool is_alone() const noexcept { return groups_.empty(); }
  /// Whether any rank says so. All must ask.
  bool any(bool says) const;

 private:
  static inline constinit thread_local Company* current_ = nullptr;

  Company* outer_;
  std::vector<std::shared_ptr<Group>> groups_;
};

}  // namespace leangrad::detail
