// References to the contents of a buffer that neither keep it alive nor block its reuse.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/memory/storage.hpp"

namespace leangrad::detail {

struct Lineage;

/// Stands for what one buffer holds now. It is void once the buffer is freed or overwritten.
struct WeakStorage {
  mutable std::atomic<std::int64_t> references{1};
  mutable std::atomic<const Storage*> storage = nullptr;

  /// How the contents were computed, if that is known. Only a holder of the buffer may read it.
  mutable std::shared_ptr<const Lineage> lineage = {};

  /// Another thread may make it void at any time, so only `true` can be relied on.
  bool is_void() const noexcept { return storage.load(std::memory_order_relaxed) == nullptr; }

  /// The whole buffer, or else an undefined tensor. Any thread may ask.
  Tensor lock() const noexcept;
};

void destroy(const WeakStorage* weak) noexcept;

/// The weak reference to a buffer of the library's own, which the caller holds.
Shared<WeakStorage> weak_reference(const Storage& storage);

/// A reference to no buffer yet. Making it before a kernel runs leaves nothing to fail afterwards.
Shared<WeakStorage> unbound_weak_reference();

/// Makes that the reference to a buffer that has just been written, and that no other thread sees.
void bind(const Shared<WeakStorage>& weak, const Storage& storage) noexcept;

/// Where a view lies in its buffer.
struct StorageWindow {
  std::int64_t offset = 0;
  Shape shape;
  Strides strides;

  static StorageWindow of(const View& view);
  /// The same window on `storage`. If it shows just that, the tensor is the buffer itself.
  Tensor on(const Storage& storage) const;
  /// Whether it shows a whole contiguous array of shape `whole`, broadcast or not, axis for axis.
  bool is_aligned_with(const Shape& whole) const;

  bool operator==(const StorageWindow&) const = default;
};

}  // namespace leangrad::detail
