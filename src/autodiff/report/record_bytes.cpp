#include "autodiff/report/record_bytes.hpp"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "autodiff/report/saved_views.hpp"
#include "core/memory/heap.hpp"
#include "core/memory/pool.hpp"
#include "core/memory/storage.hpp"

namespace leangrad::detail {
namespace {

// The heap block of a shape or a string. A short one has its items within itself.
template <class T>
std::size_t outside_bytes(const T& object, const void* items, std::size_t bytes) {
  const std::less<const void*> is_before;
  return is_before(items, &object) || !is_before(items, &object + 1) ? malloc_bytes(bytes) : 0;
}

std::size_t outside_bytes(const Shape& shape) {
  return outside_bytes(shape, shape.begin(), max_rank * sizeof(std::int64_t));
}

// A hash table has a node for each item, with a link, and a bucket or two.
constexpr std::size_t table_item_bytes(std::size_t item) {
  return malloc_bytes(sizeof(void*) + item) + 3 * sizeof(void*) / 2;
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
    using Copy = decltype(account->copies)::value_type;
    bytes += table_item_bytes(sizeof(std::uint64_t) + sizeof(BufferAccount)) +
             account->copies.size() * malloc_bytes(sizeof(void*) + sizeof(Copy));
    if (const std::size_t buckets = account->copies.bucket_count(); buckets > 1)
      bytes += malloc_bytes(buckets * sizeof(void*));
  }
  for (const View* view = Access::view(holding.tensor); is_new_and_exclusive(view);
       view = held_by(*view)) {
    bytes += header_bytes(*view);
  }
  for (const TapeRef* ref = Access::tape_ref(holding.tensor); is_new_and_exclusive(ref);
       ref = ref->older.get()) {
    bytes += Pool::footprint(sizeof(TapeRef));
  }
  return bytes;
}

}  // namespace leangrad::detail
