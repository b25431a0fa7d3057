// Lets one call of a plan wait for a GPU once, and not for each check and each result.
//
// The steps after a failed check run on, with values that may be invalid. Kernels bear that, since
// they clamp their indices. Host code need not, so settle() comes before it sees any such value.
#pragma once

#include "compiler/script/script.hpp"

namespace leangrad::detail {

class DeferredWaits {
 public:
  DeferredWaits() noexcept {
    if (outermost_ == nullptr) outermost_ = this;
  }
  ~DeferredWaits() {
    if (pending_ != cpu()) abandon();
    if (outermost_ == this) outermost_ = nullptr;
  }
  DeferredWaits(const DeferredWaits&) = delete;
  DeferredWaits& operator=(const DeferredWaits&) = delete;

  /// Lets the checks and small kernels on `device` wait until settle(), and says if they may. A
  /// thread has one flag for checks, so those of another thread, or of an inner plan, may not.
  bool defer(Device device) {
    if (device == cpu() || outermost_ != this) return false;
    if (pending_ == cpu()) start(device);
    return pending_ == device;
  }

  /// Starts a download or a range check without its wait, if the primitive is one.
  bool try_to_start(const Primitive& primitive, Views reads, Views writes);

  /// Waits for all that is deferred. If a check has failed, throws a DomainError that says no more.
  void settle() {
    if (outermost_ == this && pending_ != cpu()) finish();
  }

 private:
  void start(Device device);
  void finish();
  void abandon() noexcept;

  static inline constinit thread_local DeferredWaits* outermost_ = nullptr;

  Device pending_ = cpu();
};

/// Marks the copies to the host that no later step touches.
void mark_last_transfers(Script& script);

}  // namespace leangrad::detail
