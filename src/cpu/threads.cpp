#include "cpu/threads.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include <omp.h>
#include <pthread.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include "core/fail.hpp"
#include "cpu/team.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad {
namespace {

std::atomic<int> thread_limit = 0;  // Zero until it is set.
std::atomic<bool> forks_with_threads = false;
std::atomic<bool> has_lost_threads = false;

bool may_have_had_threads() {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded == 0;
#else
  return true;
#endif
}

// OpenMP's workers do not survive a fork, and a child that waited for them would hang. They may be
// those of the caller's own regions.
[[gnu::constructor]] void stay_serial_after_fork() {
  pthread_atfork([] { forks_with_threads = may_have_had_threads(); }, nullptr,
                 [] { has_lost_threads = has_lost_threads || forks_with_threads; });
}

// Clang calls the OpenMP runtime on entry to any function that has a region.
[[gnu::noinline]] void run_on_team(int threads, std::int64_t count,
                                   const std::function<void(std::int64_t)>& task) {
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

}  // namespace

void set_num_threads(int threads) {
  if (threads < 1) {
    detail::fail<DomainError>("set_num_threads", "the count must be at least 1, got ", threads);
  }
  thread_limit = threads;
}

int get_num_threads() {
  if (has_lost_threads) return 1;
  const int limit = thread_limit;
  return limit > 0 ? limit : omp_get_max_threads();
}

int detail::usable_threads() {
  return has_lost_threads || !has_room_for_openmp() || omp_in_parallel() != 0 ? 1
                                                                              : get_num_threads();
}

void detail::run_tasks(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  const int limit = usable_threads();
  const auto wanted = static_cast<int>(std::min<std::int64_t>({limit, count, max_tasks}));
  const int threads = wanted > 1 ? team_size(wanted, limit) : 1;
  if (threads <= 1) {
    for (std::int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  run_on_team(threads, count, task);
}

}  // namespace leangrad
