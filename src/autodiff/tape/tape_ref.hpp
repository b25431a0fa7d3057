// Tells whether a tensor's tape is still recording, without the tensor keeping the tape alive.
#pragma once

#include <atomic>
#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

class Recording;

/// The seat of one open tape. Slots are reused and never freed, so a Place can always read its own.
struct alignas(64) TapeSlot {
  std::atomic<std::uint64_t> tape_id = 0;  // Zero while it is vacant. Newer tapes have larger ids.
  std::atomic<std::uint64_t> thread = 0;
  Recording* recording = nullptr;
  TapeSlot* next = nullptr;

  static TapeSlot& occupy(Recording& recording);
  void vacate() noexcept;

  /// Whether the same thread has opened another tape since this one, and not finished it.
  bool has_newer() const noexcept;
};

/// Unlike a thread's id, it is never used again. A thread gets one with its first tape.
inline constinit thread_local std::uint64_t this_thread_number = UINT64_MAX;

/// The newest place in a chain whose tape is still recording.
inline const Place* first_live(const Place* place) noexcept {
  while (place != nullptr &&
         place->slot->tape_id.load(std::memory_order_acquire) != place->tape_id) {
    place = place->older.get();
  }
  return place;
}

/// The first place in a chain that is on a tape older than `tape_id`.
inline const Place* older_than(const Place* place, std::uint64_t tape_id) noexcept {
  while (place != nullptr && place->tape_id >= tape_id) place = place->older.get();
  return place;
}

/// The node of a chain's place on one tape, or null.
inline Node* node_on(const Place* place, std::uint64_t tape_id) noexcept {
  place = older_than(place, tape_id + 1);
  return place != nullptr && place->tape_id == tape_id ? place->node : nullptr;
}

[[noreturn]] void throw_foreign_tape(const char* operation);

/// The tape of a live place. Throws TapeError if it is another thread's.
inline Recording& recording_of(const char* operation, const Place& place) {
  if (place.slot->thread.load(std::memory_order_relaxed) != this_thread_number) {
    throw_foreign_tape(operation);
  }
  return *place.slot->recording;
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
