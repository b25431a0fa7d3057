#include "autodiff/audit.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/storage.hpp"

namespace leangrad::detail {
namespace {

std::vector<Entry*> oldest_first(const Recording& recording) {
  std::vector<Entry*> entries;
  for (Entry* entry = recording.newest(); entry != nullptr; entry = entry->older) {
    entries.push_back(entry);
  }
  std::ranges::reverse(entries);
  return entries;
}

// A storage is referred to by tensors, and by views, which are referred to by tensors in turn.
std::unordered_set<const View*> exclusive_storages(const std::vector<Entry*>& entries) {
  std::unordered_map<const View*, std::int64_t> views;
  std::unordered_map<const View*, std::int64_t> storages;
  for (const Entry* entry : entries) {
    for (const Holding* held = entry->holdings; held != nullptr; held = held->next) {
      const View* view = Access::view(held->tensor);
      if (view == view->storage || ++views[view] == view->references) ++storages[view->storage];
    }
  }
  std::unordered_set<const View*> exclusive;
  for (const auto& [storage, references] : storages) {
    if (references == storage->references) exclusive.insert(storage);
  }
  return exclusive;
}

}  // namespace

MemoryReport audit(const Recording& recording) {
  const std::vector<Entry*> entries = oldest_first(recording);
  const std::unordered_set<const View*> exclusive = exclusive_storages(entries);
  std::unordered_set<const View*> counted;

  MemoryReport report;
  for (const Entry* entry : entries) {
    MemoryRow row;
    row.name = entry->name;
    row.closure_bytes = entry->closure_bytes;
    row.record_bytes = entry->block_bytes() - entry->closure_bytes;
    for (const Keepsake* kept = entry->keepsakes.get(); kept != nullptr; kept = kept->next.get()) {
      row.closure_bytes += kept->bytes;
    }
    for (const Holding* held = entry->holdings; held != nullptr; held = held->next) {
      const View& view = *Access::view(held->tensor);
      row.closure_bytes += sizeof(Holding);
      row.logical_bytes += bytes_for(view.numel, view.dtype);
      if (!counted.insert(view.storage).second) continue;
      row.saved_bytes += view.storage->bytes;
      if (exclusive.contains(view.storage)) row.exclusive_bytes += view.storage->bytes;
    }
    report += row;
    if (!entry->is_watch()) report.rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(report.rows, std::greater(), [](const MemoryRow& row) {
    return row.saved_bytes + row.closure_bytes;
  });
  return report;
}

}  // namespace leangrad::detail
