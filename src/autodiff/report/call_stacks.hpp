// Where in a user's code each entry of a tape was recorded.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace leangrad::detail {

struct Entry;

/// Recording only notes return addresses. They are looked up when a report asks.
class CallStacks {
 public:
  /// Notes this thread's stack, unless memory is short.
  void note(const Entry& entry) noexcept;
  void forget(const Entry& entry) noexcept { of_entry_.erase(&entry); }

  /// Looks up the stacks that are new since the last call.
  void resolve();
  /// After resolve(), the first frame outside the library, as in MemoryRow::location.
  std::string location_of(const Entry& entry) const;

 private:
  struct Location {
    std::string text;
    bool is_resolved = false;
  };

  std::map<std::vector<const void*>, Location> locations_;  // Of each distinct stack.
  std::unordered_map<const Entry*, const Location*> of_entry_;
};

}  // namespace leangrad::detail
