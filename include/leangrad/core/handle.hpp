/// @file
/// What a Tensor points to. Nothing here is public.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "leangrad/core/device.hpp"
#include "leangrad/core/dtype.hpp"
#include "leangrad/core/shape.hpp"

namespace leangrad::detail {

struct View;
struct TapeRef;
void destroy(const View* view) noexcept;
void destroy(const TapeRef* ref) noexcept;

/// An owning pointer to an object that counts its own references.
template <class T>
class Shared {
 public:
  Shared() noexcept = default;
  /// Takes over the reference that a new object starts with.
  explicit Shared(const T* fresh) noexcept : object_(fresh) {}
  Shared(const Shared& other) noexcept : object_(retain(other.object_)) {}
  Shared(Shared&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  // Most that are destroyed have been moved from, and should cost no call.
  [[gnu::always_inline]] ~Shared() {
    if (object_ != nullptr) release(object_);
  }

  static Shared share(const T* object) noexcept { return Shared(retain(object)); }
  const T* get() const noexcept { return object_; }

 private:
  static const T* retain(const T* object) noexcept {
    if (object != nullptr) object->references.fetch_add(1, std::memory_order_relaxed);
    return object;
  }

  static void release(const T* object) noexcept {
    // A sole owner races with nobody, so it skips the locked instruction.
    if (object->references.load(std::memory_order_acquire) == 1 ||
        object->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy(object);
    }
  }

  const T* object_ = nullptr;
};

struct Storage;

/// A strided window on a storage.
struct View {
  mutable std::atomic<std::int64_t> references{1};
  const Storage* storage = nullptr;
  std::byte* data = nullptr;
  std::int64_t numel = 0;
  DType dtype = f64;
  Device device;
  bool contiguous = true;
  Shape shape;
  Strides strides;
};

struct TapeSlot;
struct Node;

/// A tensor's reference into one tape, and through `older` into the tapes outside it.
struct TapeRef {
  mutable std::atomic<std::int64_t> references{1};
  const TapeSlot* slot = nullptr;
  std::uint64_t tape_id = 0;
  Node* node = nullptr;
  Shared<TapeRef> older;
};

}  // namespace leangrad::detail
