// Statics that a fork cannot leave half made. The language guards a local static with a lock, and a
// child would wait for ever for a thread that held it in the parent.
#pragma once

#include <atomic>
#include <memory>

namespace leangrad::detail {

/// The result of the lambda `make`, from its first use on, and never destroyed.
/// Any thread may ask; two that race both make one.
template <class Make>
auto& once(Make make) {
  using T = decltype(make());
  static constinit std::atomic<T*> slot = nullptr;
  T* known = slot.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  std::unique_ptr<T> made(new T(make()));
  return slot.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace leangrad::detail
