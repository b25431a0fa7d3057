#include "autodiff/report/audit.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/report/record_bytes.hpp"
#include "autodiff/report/saved_views.hpp"
#include "core/layout.hpp"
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

// The views, storages and references into older tapes that only these entries keep alive.
std::unordered_set<const void*> exclusive_objects(const std::vector<Entry*>& entries) {
  std::unordered_map<const void*, std::int64_t> counts;
  std::unordered_set<const void*> exclusive;
  // Once all references to an object are the tape's, so is the one that the object holds.
  const auto is_last_reference = [&](const auto* object) {
    return object != nullptr && ++counts[object] == object->references &&
           exclusive.insert(object).second;
  };
  std::unordered_set<const Holding*> seen;
  for (const Entry* entry : entries) {
    for_each_holding(*entry, [&](const Holding& held) {
      if (!seen.insert(&held).second) return;
      for (const View* view = Access::view(held.tensor); is_last_reference(view);)
        view = held_by(*view);
      for (const TapeRef* ref = Access::tape_ref(held.tensor); is_last_reference(ref);)
        ref = ref->older.get();
    });
  }
  return exclusive;
}

// What a pullback asked for, however it is kept.
MemoryUse requested_by(Holding& holding) {
  if (const SavedFormula* formula = formula_of(holding)) {
    const std::int64_t numel = numel_of(saved_shape(holding));
    return {.closure_bytes = sizeof(Holding),
            .logical_bytes = bytes_for(numel, formula->dtype),
            .formulas = 1};
  }
  const View* view = Access::view(holding.tensor);
  if (view == nullptr) return {};
  std::int64_t numel = view->numel;
  for (const View* members = nullptr; (members = members_of(*view)) != nullptr; view = members)
    numel *= members->numel;
  return {.closure_bytes = sizeof(Holding), .logical_bytes = bytes_for(numel, view->dtype)};
}

DeviceUse& use_of(std::vector<DeviceUse>& uses, Device device) {
  const auto known = std::ranges::find(uses, device, &DeviceUse::device);
  return known != uses.end() ? *known : uses.emplace_back(DeviceUse{device});
}

}  // namespace

MemoryReport audit(const Recording& recording) {
  const std::vector<Entry*> entries = oldest_first(recording);
  const std::unordered_set<const void*> exclusive = exclusive_objects(entries);
  std::unordered_set<const View*> counted;
  RecordCounter records(exclusive);
  CallStacks* const stacks = recording.call_stacks();
  if (stacks != nullptr) stacks->resolve();

  MemoryReport report;
  for (Entry* entry : entries) {
    MemoryRow row;
    row.name = entry->name;
    if (entry->scope != nullptr) row.scope = *entry->scope;
    row.shape = entry->nodes()[0].type.shape();
    if (stacks != nullptr) row.location = stacks->location_of(*entry);
    row.closure_bytes = entry->closure_bytes;
    row.record_bytes = records.bytes_of(*entry);
    for (const KeptObject* kept = entry->kept_objects.get(); kept != nullptr;
         kept = kept->next.get()) {
      row.closure_bytes += kept->bytes;
    }
    for (Holding* held = entry->holdings; held != nullptr; held = held->next)
      row += requested_by(*held);
    for_each_saved(*entry, [&](const View& view) {
      const std::size_t stored = counted.insert(view.storage).second ? view.storage->bytes : 0;
      const std::size_t alone = exclusive.contains(view.storage) ? stored : 0;
      DeviceUse& use = use_of(report.devices, view.device);
      use.saved_bytes += stored;
      use.exclusive_bytes += alone;
      row += {.saved_bytes = stored, .exclusive_bytes = alone};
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
    for_each_saved(*entry, [&](const View& view) {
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
