#include "autodiff/tape/tape_ref.hpp"

#include <thread>
#include <utility>

#include "autodiff/report/largest_holders.hpp"
#include "autodiff/tape/recording.hpp"
#include "core/elements.hpp"
#include "core/fail.hpp"
#include "core/memory/holders.hpp"
#include "core/memory/pool.hpp"

namespace leangrad {

bool Tensor::requires_grad() const noexcept {
  return detail::first_live(tape_ref_.get()) != nullptr;
}

namespace detail {
namespace {

std::atomic<TapeSlot*> all_slots = nullptr;
std::atomic<std::uint64_t> last_thread_number = 0;
std::atomic<std::uint64_t> last_tape_id = 0;
std::atomic<int> slot_readers = 0;

constinit thread_local std::uint64_t newest_own_tape = 0;
constinit thread_local std::uint64_t newest_unreadable_tape = 0;

TapeSlot& claim_slot() {
  for (TapeSlot* slot = all_slots; slot != nullptr; slot = slot->next) {
    std::uint64_t nobody = 0;
    if (slot->thread == nobody &&
        slot->thread.compare_exchange_strong(nobody, this_thread_number)) {
      return *slot;
    }
  }
  auto* slot = new TapeSlot{.thread = this_thread_number, .next = all_slots};
  while (!all_slots.compare_exchange_weak(slot->next, slot)) {
  }
  return *slot;
}

}  // namespace

TapeSlot& TapeSlot::occupy(Recording& recording) {
  if (this_thread_number == UINT64_MAX) {
    this_thread_number = ++last_thread_number;
    LargestHolders::print = print_largest_holders;
  }
  TapeSlot& slot = claim_slot();
  slot.recording.store(&recording, std::memory_order_release);
  newest_own_tape = ++last_tape_id;
  slot.tape_id.store(newest_own_tape, std::memory_order_release);
  return slot;
}

void TapeSlot::vacate() noexcept {
  tape_id.store(0, std::memory_order_release);
  thread.store(0, std::memory_order_release);
}

bool TapeSlot::has_newer() const noexcept {
  if (tape_id == newest_own_tape) return false;
  for (const TapeSlot* other = all_slots; other != nullptr; other = other->next) {
    if (other->thread == thread && other->tape_id > tape_id) return true;
  }
  return false;
}

bool has_open_tape() noexcept {
  for (const TapeSlot* slot = all_slots; slot != nullptr; slot = slot->next) {
    if (slot->thread == this_thread_number) return true;
  }
  return false;
}

OpenTapes::OpenTapes() noexcept : first_(all_slots) { ++slot_readers; }

OpenTapes::~OpenTapes() { --slot_readers; }

// It writes the count, so that a reader that starts later sees the slot vacant.
void OpenTapes::wait_for_readers() noexcept {
  while (slot_readers.fetch_add(0) != 0) std::this_thread::yield();
}

void destroy(const TapeRef* ref) noexcept {
  // Another thread must not touch the tape, so there the entry lasts until the tape ends.
  if (first_live(ref) == ref && ref->slot->thread == this_thread_number) {
    ref->slot->recording.load(std::memory_order_relaxed)->release(*ref->node->entry);
  }
  ref->~TapeRef();
  Pool::free(const_cast<TapeRef*>(ref), sizeof(TapeRef));
}

void throw_foreign_tape(const char* operation) {
  fail<TapeError>(operation,
                  "a tape and the tensors that it tracks must stay on the thread that "
                  "made it, got one from another thread");
}

ReadBarrier::ReadBarrier() noexcept
    : outer_(std::exchange(newest_unreadable_tape, newest_own_tape)) {}

ReadBarrier::~ReadBarrier() { newest_unreadable_tape = outer_; }

void require_readable(const char* operation, const TapeRef* ref) {
  ++this_thread_findings;
  if (first_live(older_than(ref, newest_unreadable_tape + 1)) != nullptr) {
    fail<TapeError>(operation,
                    "a rule must not read a tracked value as a number, which would "
                    "drop its derivative; compute with the tensor, or detach it");
  }
}

}  // namespace detail
}  // namespace leangrad
