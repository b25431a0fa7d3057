// The heap that a tape holds besides its closures and the elements that it has saved.
#pragma once

#include <cstddef>
#include <unordered_set>

#include "autodiff/tape/entry.hpp"

namespace leangrad::detail {

/// Counts MemoryUse::record_bytes. What several entries share counts for the first that is asked.
class RecordCounter {
 public:
  /// @param exclusive The views, storages and tape references that only the tape refers to.
  explicit RecordCounter(const std::unordered_set<const void*>& exclusive)
      : exclusive_(exclusive) {}

  std::size_t bytes_of(const Entry& entry);

 private:
  std::size_t holding_bytes(const Holding& holding);
  std::size_t formula_bytes(const SavedFormula& formula);
  std::size_t weak_bytes(const WeakStorage* weak);
  std::size_t lineage_bytes(const Storage& storage);
  bool is_new(const void* object) { return object != nullptr && counted_.insert(object).second; }
  bool is_new_and_exclusive(const void* object) {
    return exclusive_.contains(object) && is_new(object);
  }

  const std::unordered_set<const void*>& exclusive_;
  std::unordered_set<const void*> counted_;
  bool has_accounts_ = false;
};

}  // namespace leangrad::detail
