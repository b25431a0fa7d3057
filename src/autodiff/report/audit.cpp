#include "autodiff/report/audit.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/memory/storage.hpp"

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

// What a stand-in of vmap is bound to, or null.
const View* members_of(const View& view) {
  return view.storage->symbol != nullptr ? Access::view(view.storage->symbol->members) : nullptr;
}

// Calls `visit(view, logical_bytes)` with the view that has the elements of each saved tensor. A
// pullback may have taken one out of its holding.
template <class Visit>
void for_each_saved(const Entry& entry, Visit visit) {
  for (const Holding* held = entry.holdings; held != nullptr; held = held->next) {
    const View* view = Access::view(held->tensor);
    if (view == nullptr) continue;
    std::int64_t numel = view->numel;
    for (const View* members = nullptr; (members = members_of(*view)) != nullptr; view = members)
      numel *= members->numel;
    visit(*view, bytes_for(numel, view->dtype));
  }
}

// A storage is referred to by tensors, and by views, which are referred to by tensors in turn.
std::unordered_set<const View*> exclusive_storages(const std::vector<Entry*>& entries) {
  std::unordered_map<const View*, std::int64_t> counts;
  std::unordered_set<const View*> exclusive;
  for (const Entry* entry : entries) {
    for (const Holding* held = entry->holdings; held != nullptr; held = held->next) {
      // Once all references to an object are the tape's, so is the one that the object holds.
      for (const View* view = Access::view(held->tensor);
           view != nullptr && ++counts[view] == view->references;) {
        if (view == view->storage) exclusive.insert(view);
        view = view == view->storage ? members_of(*view) : view->storage;
      }
    }
  }
  return exclusive;
}

DeviceUse& use_of(std::vector<DeviceUse>& uses, Device device) {
  const auto known = std::ranges::find(uses, device, &DeviceUse::device);
  return known != uses.end() ? *known : uses.emplace_back(DeviceUse{device});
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
    if (entry->scope != nullptr) row.scope = *entry->scope;
    row.closure_bytes = entry->closure_bytes;
    row.record_bytes = entry->block_bytes() - entry->closure_bytes;
    for (const KeptObject* kept = entry->kept_objects.get(); kept != nullptr;
         kept = kept->next.get()) {
      row.closure_bytes += kept->bytes;
    }
    for_each_saved(*entry, [&](const View& view, std::size_t logical_bytes) {
      const std::size_t stored = counted.insert(view.storage).second ? view.storage->bytes : 0;
      const std::size_t alone = exclusive.contains(view.storage) ? stored : 0;
      DeviceUse& use = use_of(report.devices, view.device);
      use.saved_bytes += stored;
      use.exclusive_bytes += alone;
      row += {.closure_bytes = sizeof(Holding),
              .saved_bytes = stored,
              .exclusive_bytes = alone,
              .logical_bytes = logical_bytes};
    });
    report += row;
    if (!entry->is_watch()) report.rows.push_back(std::move(row));
  }
  sort_largest_first(report.rows);
  if (const Timeline* timeline = recording.timeline()) report.timeline = timeline->samples();
  return report;
}

std::map<std::string, std::size_t> saved_by_operation(const Recording& recording) {
  std::map<std::string, std::size_t> saved;
  std::unordered_set<const View*> counted;
  for (const Entry* entry : oldest_first(recording)) {
    for_each_saved(*entry, [&](const View& view, std::size_t /*logical_bytes*/) {
      if (counted.insert(view.storage).second) saved[entry->name] += view.storage->bytes;
    });
  }
  return saved;
}

void sort_largest_first(std::vector<MemoryRow>& rows) {
  std::ranges::stable_sort(rows, std::greater(), [](const MemoryRow& row) {
    return row.saved_bytes + row.closure_bytes;
  });
}

}  // namespace leangrad::detail
