#include "autodiff/tape/ledger.hpp"

#include <utility>

#include "core/layout.hpp"
#include "core/memory/pool.hpp"
#include "core/memory/storage.hpp"
#include "kernel/evaluate.hpp"

namespace leangrad::detail {
namespace {

// Under this size a buffer costs less than its account.
constexpr std::size_t least_accounted_bytes = 1024;
// A view is copied if that takes at most one part in this many of its buffer.
constexpr std::size_t least_saving = 4;

DType held_dtype(const View& view, Packing packing) {
  return view.dtype == boolean && packing == Packing::allowed ? packed_bits : view.dtype;
}

std::size_t copy_bytes(const View& view, DType dtype) {
  return bytes_for(view.contiguous ? view.numel : numel_of(distinct_shape(view)), dtype);
}

BufferAccount::Window window_of(const View& view) {
  const auto size = static_cast<std::int64_t>(bytes_for(1, view.dtype));
  return {(view.data - view.storage->data) / size, view.strides};
}

// Other elements for a tensor, with the same references into the outer tapes.
void replace_elements(Tensor& x, Tensor elements) noexcept {
  Access::set_tape_ref(elements, Access::take_tape_ref(x));
  x = std::move(elements);
}

}  // namespace

std::size_t Ledger::cost(const View& view, Packing packing) {
  const std::size_t whole = view.storage->bytes;
  if (whole < least_accounted_bytes) return whole;
  const std::size_t part = copy_bytes(view, held_dtype(view, packing));
  return part <= whole / least_saving ? part : whole;
}

Tensor& Ledger::hold(const char* operation, Tensor x, Packing packing, Holding*& list) {
  list = new (Pool::allocate(sizeof(Holding))) Holding{std::move(x), list};
  const View& view = *Access::view(list->tensor);
  if (view.storage->bytes < least_accounted_bytes) return list->tensor;

  const std::uint64_t id = content_id(*view.storage);
  BufferAccount& account = accounts_.try_emplace(id, BufferAccount{id}).first->second;
  const bool is_pinned = account.pins > 0;
  list->account = &account;
  ++account.pins;
  if (is_pinned) return list->tensor;
  if (cost(view, packing) < view.storage->bytes) {
    copy(operation, *list, held_dtype(view, packing));
  } else {
    pin(*list);
  }
  return list->tensor;
}

void Ledger::copy(const char* operation, Holding& holding, DType dtype) {
  BufferAccount& account = *holding.account;
  const View& view = *Access::view(holding.tensor);
  BufferAccount::Window window = window_of(view);

  Tensor elements;
  if (Holding* last = account.last_copy; last != nullptr && account.copies.at(last) == window &&
                                         last->tensor.shape() == view.shape &&
                                         last->tensor.dtype() == dtype) {
    elements = untracked(last->tensor);
  } else if (account.copied_bytes + copy_bytes(view, dtype) > view.storage->bytes / 2) {
    return pin(holding);
  } else {
    elements = compact(operation, view, dtype);
    account.copied_bytes += elements.storage_bytes();
  }
  account.copies.emplace(&holding, std::move(window));
  account.last_copy = &holding;
  --account.pins;
  replace_elements(holding.tensor, std::move(elements));
}

// Once the buffer has to stay, the copies of its parts are waste, so they become views again.
void Ledger::pin(Holding& holding) {
  BufferAccount& account = *holding.account;
  const Storage& storage = *Access::view(holding.tensor)->storage;
  account.last_copy = nullptr;
  while (!account.copies.empty()) {
    const auto next = account.copies.begin();
    Tensor& copied = next->first->tensor;
    const auto& [offset, strides] = next->second;
    replace_elements(copied, make_view(storage, copied.shape(), strides, offset));
    account.copies.erase(next);
    ++account.pins;
  }
  account.copied_bytes = 0;
}

void Ledger::release(Holding* list) noexcept {
  while (list != nullptr) {
    Holding* holding = std::exchange(list, list->next);
    if (BufferAccount* account = holding->account) {
      if (account->copies.erase(holding) == 0) --account->pins;
      if (account->last_copy == holding) account->last_copy = nullptr;
      if (account->pins == 0 && account->copies.empty()) {
        accounts_.erase(std::uint64_t{account->content_id});
      }
    }
    holding->~Holding();
    Pool::free(holding, sizeof(Holding));
  }
}

}  // namespace leangrad::detail
