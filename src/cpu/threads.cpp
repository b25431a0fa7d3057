#include "cpu/threads.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include <omp.h>
#include <pthread.h>

#include "core/fail.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad {
namespace {

std::atomic<int> thread_limit = 0;  // Zero until it is set.
std::atomic<bool> forked = false;

// OpenMP's workers do not survive a fork, and a child that waited for them would hang.
void stay_serial_after_fork() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

}  // namespace

void set_num_threads(int threads) {
  if (threads < 1) {
    detail::fail<DomainError>("set_num_threads", "the count must be at least 1, got ", threads);
  }
  thread_limit = threads;
}

int get_num_threads() {
  if (forked) return 1;
  const int limit = thread_limit;
  return limit > 0 ? limit : omp_get_max_threads();
}

int detail::usable_threads() { return omp_in_parallel() != 0 ? 1 : get_num_threads(); }

void detail::run_tasks(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  const auto threads =
      static_cast<int>(std::min<std::int64_t>({usable_threads(), count, max_tasks}));
  if (threads <= 1) {
    for (std::int64_t i = 0; i < count; ++i) task(i);
    return;
  }

  stay_serial_after_fork();
  std::exception_ptr failure;
  std::atomic_flag failed;
#pragma omp parallel for schedule(static) num_threads(threads)
  for (std::int64_t i = 0; i < count; ++i) {
    try {
      task(i);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace leangrad
