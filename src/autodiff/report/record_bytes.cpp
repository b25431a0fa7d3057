#include "autodiff/report/record_bytes.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "autodiff/report/saved_views.hpp"
#include "autodiff/tape/lineage.hpp"
#include "core/memory/heap.hpp"
#include "core/memory/pool.hpp"
#include "core/memory/storage.hpp"

namespace leangrad::detail {
namespace {

// A hash table has a node for each item, with a link, and a bucket or two.
constexpr std::size_t table_item_bytes(std::size_t item) {
  return malloc_bytes(sizeof(void*) + item) + 3 * sizeof(void*) / 2;
}

template <class Table>
std::size_t table_bytes(const Table& table) {
  const std::size_t buckets = table.bucket_count();
  return table.size() * malloc_bytes(sizeof(void*) + sizeof(typename Table::value_type)) +
         (buckets > 1 ? malloc_bytes(buckets * sizeof(void*)) : 0);
}

std::size_t header_bytes(const View& view) {
  const std::size_t layout = outside_bytes(view.shape) + outside_bytes(view.strides);
  if (&view != view.storage) return layout + Pool::footprint(sizeof(View));
  const Storage& storage = *view.storage;
  if (storage.data == reinterpret_cast<const std::byte*>(&storage + 1))
    return layout + Pool::footprint(sizeof(Storage) + storage.bytes) - storage.bytes;
  const bool has_host_buffer =
      storage.device == cpu() && storage.owner == nullptr && !storage.is_reserved;
  return layout + Pool::footprint(sizeof(Storage)) +
         (has_host_buffer ? host_buffer_overhead(storage.bytes) : 0);
}

// `kept.bytes` are the object and what it owns, which is taken to be one block.
std::size_t box_overhead(const KeptObject& kept) {
  const std::size_t object = std::min(kept.box_bytes - sizeof(KeptObject), kept.bytes);
  return malloc_bytes(kept.box_bytes) + malloc_bytes(kept.bytes - object) - kept.bytes;
}

}  // namespace

std::size_t RecordCounter::bytes_of(const Entry& entry) {
  std::size_t bytes = Pool::footprint(entry.block_bytes()) - entry.closure_bytes;
  if (const std::string* scope = entry.scope.get(); is_new(scope)) {
    bytes += malloc_bytes(2 * sizeof(void*) + sizeof(std::string)) +
             outside_bytes(*scope, scope->data(), scope->capacity() + 1);
  }
  for (const KeptObject* kept = entry.kept_objects.get(); kept != nullptr; kept = kept->next.get())
    bytes += box_overhead(*kept);
  for (const Holding* held = entry.holdings; held != nullptr; held = held->next)
    bytes += holding_bytes(*held);
  return bytes;
}

std::size_t RecordCounter::holding_bytes(const Holding& holding) {
  // The holding itself is part of the closure.
  std::size_t bytes = Pool::footprint(sizeof(Holding)) - sizeof(Holding);
  if (const BufferAccount* account = holding.account; is_new(account)) {
    constexpr std::size_t first_buckets = 13;  // A table starts with so many.
    if (!std::exchange(has_accounts_, true)) bytes += malloc_bytes(first_buckets * sizeof(void*));
    bytes += table_item_bytes(sizeof(std::uint64_t) + sizeof(BufferAccount)) +
             table_bytes(account->copies);
    if (account->formula != nullptr) bytes += formula_bytes(*account->formula);
  }
  for (const View* view = Access::view(holding.tensor); is_new_and_exclusive(view);
       view = held_by(*view)) {
    bytes += header_bytes(*view) + (view == view->storage ? lineage_bytes(*view->storage) : 0);
  }
  for (const TapeRef* ref = Access::tape_ref(holding.tensor); is_new_and_exclusive(ref);
       ref = ref->older.get()) {
    bytes += Pool::footprint(sizeof(TapeRef));
  }
  return bytes;
}

// Its program is shared with other tapes.
std::size_t RecordCounter::formula_bytes(const SavedFormula& formula) {
  std::size_t bytes = malloc_bytes(sizeof(SavedFormula)) + list_bytes(formula.inputs) +
                      table_bytes(formula.uses) + weak_bytes(formula.result.get());
  for (const Holding* source = formula.sources; source != nullptr; source = source->next)
    bytes += sizeof(Holding) + holding_bytes(*source);
  return bytes;
}

// One that is not void belongs to its buffer.
std::size_t RecordCounter::weak_bytes(const WeakStorage* weak) {
  return weak != nullptr && weak->is_void() && is_new(weak) ? Pool::footprint(sizeof(*weak)) : 0;
}

std::size_t RecordCounter::lineage_bytes(const Storage& storage) {
  std::size_t bytes = has_weak_references(storage) ? Pool::footprint(sizeof(WeakStorage)) : 0;
  const Lineage* lineage = lineage_of(storage);
  if (lineage == nullptr) return bytes;
  bytes += shared_bytes<Lineage> + list_bytes(lineage->steps);
  for (const auto& step : lineage->steps) {
    if (!is_new(step.get())) continue;
    bytes += shared_bytes<Derivation> + list_bytes(step->operands);
    for (const Derivation::Operand& operand : step->operands)
      bytes += weak_bytes(operand.source.get());
  }
  return bytes;
}

}  // namespace leangrad::detail
