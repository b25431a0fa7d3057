// Lets the rule checker weigh what users' rules give to capture.keep.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "leangrad/autodiff/capture.hpp"

namespace leangrad::detail {

/// While it lives, those objects go to a list in place of this thread's tapes. The list must
/// outlast the pullbacks.
class KeptObjectObserver {
 public:
  /// All that one use of a rule has kept, which may be nothing.
  struct OfRule {
    const char* name;
    std::unique_ptr<KeptObject> list;
  };

  explicit KeptObjectObserver(std::vector<OfRule>& found) : outer_(std::exchange(found_, &found)) {}
  ~KeptObjectObserver() { found_ = outer_; }
  KeptObjectObserver(const KeptObjectObserver&) = delete;
  KeptObjectObserver& operator=(const KeptObjectObserver&) = delete;

  static void offer(const char* name, std::unique_ptr<KeptObject>& list) {
    if (found_ != nullptr) found_->emplace_back(OfRule{name, nullptr}).list = std::move(list);
  }

 private:
  static inline constinit thread_local std::vector<OfRule>* found_ = nullptr;

  std::vector<OfRule>* outer_;
};

}  // namespace leangrad::detail
