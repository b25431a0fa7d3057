#include "core/mutex.hpp"

#include <thread>
#include <utility>

#include <pthread.h>

namespace leangrad::detail {

/// Every Mutex that exists.
class MutexList {
 public:
  static void add(Mutex& added) {
    const std::lock_guard lock(guard_);
    added.next_ = std::exchange(first_, &added);
    if (added.next_ != nullptr) added.next_->previous_ = &added;
  }

  static void remove(const Mutex& removed) {
    const std::lock_guard lock(guard_);
    (removed.previous_ != nullptr ? removed.previous_->next_ : first_) = removed.next_;
    if (removed.next_ != nullptr) removed.next_->previous_ = removed.previous_;
  }

  // Threads nest their locks in any order, so this never waits while it holds some.
  static void lock_all() {
    for (;; std::this_thread::yield()) {
      guard_.lock();
      Mutex* busy = first_;
      while (busy != nullptr && busy->mutex_.try_lock()) busy = busy->next_;
      if (busy == nullptr) return;
      unlock_before(busy);
    }
  }

  static void unlock_all() { unlock_before(nullptr); }

 private:
  static void unlock_before(const Mutex* end) {
    for (Mutex* each = first_; each != end; each = each->next_) each->unlock();
    guard_.unlock();
  }

  static inline constinit std::mutex guard_;
  static inline constinit Mutex* first_ = nullptr;
};

namespace {

[[gnu::constructor]] void lock_all_around_fork() {
  pthread_atfork(MutexList::lock_all, MutexList::unlock_all, MutexList::unlock_all);
}

}  // namespace

Mutex::Mutex() noexcept { MutexList::add(*this); }

Mutex::~Mutex() { MutexList::remove(*this); }

}  // namespace leangrad::detail
