// Tells whether a tensor's tape is still recording, without the tensor keeping the tape alive.
#pragma once

#include <atomic>
#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

class Recording;

/// Holds one open tape. Slots are reused but never freed, so a stale TapeRef is safe to follow.
struct alignas(64) TapeSlot {
  std::atomic<std::uint64_t> tape_id = 0;  // Zero while it is vacant. Newer tapes have larger ids.
  std::atomic<std::uint64_t> thread = 0;
  std::atomic<Recording*> recording = nullptr;
  TapeSlot* next = nullptr;

  static TapeSlot& occupy(Recording& recording);
  void vacate() noexcept;

  /// Whether the same thread has opened another tape since this one, and not finished it.
  bool has_newer() const noexcept;
};

/// Unlike a thread's id, it is never used again. A thread gets one with its first tape.
inline constinit thread_local std::uint64_t this_thread_number = UINT64_MAX;

/// The newest reference in a chain whose tape is still recording.
inline const TapeRef* first_live(const TapeRef* ref) noexcept {
  while (ref != nullptr && ref->slot->tape_id.load(std::memory_order_acquire) != ref->tape_id) {
    ref = ref->older.get();
  }
  return ref;
}

/// That is also the highest order of derivative that can be taken.
inline int tapes_that_track(const TapeRef* ref) noexcept {
  int count = 0;
  for (ref = first_live(ref); ref != nullptr; ref = first_live(ref->older.get())) ++count;
  return count;
}

/// The first reference in a chain that is on a tape older than `tape_id`.
inline const TapeRef* older_than(const TapeRef* ref, std::uint64_t tape_id) noexcept {
  while (ref != nullptr && ref->tape_id >= tape_id) ref = ref->older.get();
  return ref;
}

/// The node of a chain's reference on one tape, or null.
inline Node* node_on(const TapeRef* ref, std::uint64_t tape_id) noexcept {
  ref = older_than(ref, tape_id + 1);
  return ref != nullptr && ref->tape_id == tape_id ? ref->node : nullptr;
}

/// Whether any tape of this thread is recording.
bool has_open_tape() noexcept;

/// Reads the tapes that this thread is recording, without a lock. Another thread may own and
/// destroy one of them, and must then wait until none of these is alive.
class OpenTapes {
 public:
  OpenTapes() noexcept;
  ~OpenTapes();
  OpenTapes(const OpenTapes&) = delete;
  OpenTapes& operator=(const OpenTapes&) = delete;

  template <class Visit>
  void for_each(Visit visit) const {
    for (const TapeSlot* slot = first_; slot != nullptr; slot = slot->next) {
      if (slot->thread != this_thread_number) continue;
      // If it was vacated and taken again meanwhile, the recording is another thread's.
      const Recording* recording = slot->recording;
      if (slot->thread == this_thread_number) visit(*recording);
    }
  }

  static void wait_for_readers() noexcept;

 private:
  const TapeSlot* first_;
};

[[noreturn]] void throw_foreign_tape(const char* operation);

/// The tape of a live reference. Throws TapeError if it is another thread's.
inline Recording& recording_of(const char* operation, const TapeRef& ref) {
  if (ref.slot->thread.load(std::memory_order_relaxed) != this_thread_number) {
    throw_foreign_tape(operation);
  }
  return *ref.slot->recording.load(std::memory_order_relaxed);
}

/// While it lives, a value that an existing tape tracks cannot be read as a number. A rule that
/// did so would hide that value from its derivative.
class ReadBarrier {
 public:
  ReadBarrier() noexcept;
  ~ReadBarrier();
  ReadBarrier(const ReadBarrier&) = delete;
  ReadBarrier& operator=(const ReadBarrier&) = delete;

 private:
  std::uint64_t outer_;
};

}  // namespace leangrad::detail
