#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "core/memory/sanitizer.hpp"
#include "core/mutex.hpp"
#include "core/once.hpp"
#include "support.hpp"

namespace {

// Whether `work` gives true in a child. One that hangs is ended by its alarm.
bool holds_in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(60);
    try {
      _exit(work() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

bool sums_many_ones() { return lg::sum(lg::ones(200'000) * 2.0).item() == 400'000; }

// Runs a function on another thread until it is destroyed.
class Repeating {
 public:
  explicit Repeating(const std::function<void(int)>& step)
      : thread_([this, step] {
          for (int i = 0; !is_over_; ++i) step(i);
        }) {}
  ~Repeating() {
    is_over_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> is_over_ = false;
  std::thread thread_;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cpu_fork, Fixture, CPU_ONLY)

BOOST_AUTO_TEST_CASE(a_child_computes_after_the_callers_parallel_region) {
  std::atomic<int> threads = 0;
#pragma omp parallel num_threads(2)
  ++threads;
  BOOST_CHECK(holds_in_child([] { return sums_many_ones() && holds_in_child(sums_many_ones); }));
}

BOOST_AUTO_TEST_CASE(a_child_computes_whatever_another_thread_was_doing) {
  if (!lg::detail::recycle_small_blocks) return;  // The sanitizer's own heap does not survive this.
  const auto scaled = lg::compile([](const Tensor& x, int k) { return lg::sum(x * k); });
  const auto work = [&](int k) {
    const Tensor x = lg::ones(600);
    const auto shifted = lg::fuse([k](lg::Expr a) { return a * a + k; });
    return scaled(x, k).item() == 600 * k && shifted.sum(x).item() == 600 * (1 + k);
  };
  const Repeating recording(work);
  const Repeating allocating([](int /*i*/) { lg::zeros(100), lg::release_cached_memory(); });
  for (int i = 0; i < 20; ++i) {
    BOOST_REQUIRE(holds_in_child([&] { return work(-i) && sums_many_ones(); }));
  }
}

BOOST_AUTO_TEST_CASE(a_child_saves_formulas_while_another_thread_was_doing_so) {
  if (!lg::detail::recycle_small_blocks) return;
  const Tensor data = lg::cumsum(lg::ones(8000), 0);
  const auto work = [&](int k) {
    const auto f = [&](const Tensor& w) { return lg::sum(w * (data * k + 1)); };
    return lg::grad(f)(1.0).item() == 4000.0 * 8001 * k + 8000;
  };
  const Repeating saving(work);
  for (int i = 0; i < 20; ++i) BOOST_REQUIRE(holds_in_child([&] { return work(-i); }));
}

BOOST_AUTO_TEST_CASE(a_fork_waits_for_locks_that_nest_in_any_order) {
  lg::detail::Mutex first;
  lg::detail::Mutex second;
  bool is_whole = true;
  const Repeating locking([&](int i) {
    {
      const std::lock_guard outer(i % 2 == 0 ? first : second);
      is_whole = false;
      const std::lock_guard inner(i % 2 == 0 ? second : first);
      for (volatile int k = 0; k < 1000;) k = k + 1;
      is_whole = true;
    }
    std::this_thread::yield();
  });
  for (int i = 0; i < 10; ++i) {
    BOOST_REQUIRE(holds_in_child([&] {
      const std::lock_guard lock(first);
      return is_whole;
    }));
  }
}

BOOST_AUTO_TEST_CASE(a_child_does_not_wait_for_a_static_that_is_being_made) {
  std::atomic<int> stage = 0;
  const auto make = [&] {
    if (stage++ == 0) {
      while (stage == 1) std::this_thread::yield();
    }
    return 7;
  };
  std::thread maker([&] { lg::detail::once(make); });
  while (stage == 0) std::this_thread::yield();
  BOOST_CHECK(holds_in_child([&] { return lg::detail::once(make) == 7; }));
  ++stage;
  maker.join();
}

BOOST_AUTO_TEST_SUITE_END()
