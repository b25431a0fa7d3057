#include "core/memory/weak_storage.hpp"

#include <algorithm>
#include <mutex>
#include <new>
#include <utility>

#include "core/memory/pool.hpp"
#include "core/mutex.hpp"
#include "core/once.hpp"

namespace leangrad::detail {
namespace {

// It makes locking a reference and voiding it exclude each other. It exists before any reference.
Mutex& weak_mutex() {
  return once([] { return Mutex(); });
}

// `may_void()` runs while no weak reference can be locked.
template <class Condition>
bool void_if(const Storage& storage, Condition may_void) noexcept {
  const WeakStorage* weak = storage.weak.load(std::memory_order_acquire);
  {
    const std::lock_guard lock(weak_mutex());
    if (!may_void()) return false;
    weak->storage.store(nullptr, std::memory_order_relaxed);
  }
  storage.weak.store(nullptr, std::memory_order_relaxed);
  const Shared<WeakStorage> released(weak);
  weak->lineage.reset();
  return true;
}

}  // namespace

Tensor WeakStorage::lock() const noexcept {
  if (is_void()) return {};
  const std::lock_guard lock(weak_mutex());
  const Storage* known = storage.load(std::memory_order_relaxed);
  std::int64_t count = known != nullptr ? known->references.load() : 0;
  while (count > 0 && !known->references.compare_exchange_weak(count, count + 1)) {
  }
  return count > 0 ? Access::make(Shared<View>(known)) : Tensor();
}

void destroy(const WeakStorage* weak) noexcept {
  weak->~WeakStorage();
  Pool::free(const_cast<WeakStorage*>(weak), sizeof(WeakStorage));
}

Shared<WeakStorage> unbound_weak_reference() {
  weak_mutex();
  return Shared<WeakStorage>(new (Pool::allocate(sizeof(WeakStorage))) WeakStorage);
}

void bind(const Shared<WeakStorage>& weak, const Storage& storage) noexcept {
  weak.get()->storage.store(&storage, std::memory_order_relaxed);
  weak.get()->references.fetch_add(1, std::memory_order_relaxed);  // The buffer's own.
  storage.weak.store(weak.get(), std::memory_order_release);
}

Shared<WeakStorage> weak_reference(const Storage& storage) {
  const WeakStorage* known = storage.weak.load(std::memory_order_acquire);
  if (known != nullptr) return Shared<WeakStorage>::share(known);
  Shared<WeakStorage> made = unbound_weak_reference();
  made.get()->storage.store(&storage, std::memory_order_relaxed);
  if (!storage.weak.compare_exchange_strong(known, made.get()))
    return Shared<WeakStorage>::share(known);
  made.get()->references.fetch_add(1, std::memory_order_relaxed);  // The buffer's own.
  return made;
}

void void_weak_references(const Storage& storage) noexcept {
  void_if(storage, [] { return true; });
}

bool void_weak_references_if_sole(const Storage& storage) noexcept {
  return void_if(storage, [&] { return storage.references.load() == 1; });
}

// A sole owner lets go without counting down, so it does that here if it has since got company.
bool void_weak_references_if_last(const Storage& storage) noexcept {
  return void_if(storage,
                 [&] { return storage.references.load() <= 1 || storage.references-- == 1; });
}

StorageWindow StorageWindow::of(const View& view) {
  const auto size = static_cast<std::int64_t>(bytes_for(1, view.dtype));
  return {(view.data - view.storage->data) / size, view.shape, view.strides};
}

Tensor StorageWindow::on(const Storage& storage) const {
  const bool is_itself = offset == 0 && shape == storage.shape && strides == storage.strides;
  return is_itself ? Access::share(&storage) : make_view(storage, shape, strides, offset);
}

bool StorageWindow::is_aligned_with(const Shape& whole) const {
  std::int64_t stride = 1;
  for (int axis = -1; axis >= -std::max(shape.rank(), whole.rank()); --axis) {
    const bool varies = axis >= -shape.rank() && shape[axis] > 1 && strides[axis] != 0;
    const std::int64_t size = axis >= -whole.rank() ? whole[axis] : 1;
    if (varies ? shape[axis] != size || strides[axis] != stride : size != 1) return false;
    stride *= size;
  }
  return offset == 0;
}

}  // namespace leangrad::detail
