// The lock for anything that the child of a fork may use.
#pragma once

#include <mutex>

namespace leangrad::detail {

/// A mutex that `fork` waits for, so the child finds it free and what it guards whole.
/// Never call a user's code while holding one, since that code might fork.
class Mutex {
 public:
  Mutex() noexcept;
  ~Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  friend class MutexList;

  std::mutex mutex_;
  Mutex* previous_ = nullptr;
  Mutex* next_ = nullptr;
};

}  // namespace leangrad::detail
