// The library's only use of threads.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <new>
#include <thread>

#include "leangrad/core/error.hpp"

namespace leangrad::detail {

/// The most tasks that one operation is cut into.
inline constexpr std::int64_t max_tasks = 64;

/// Fewer would not repay the waking of a thread.
inline constexpr std::int64_t least_elements_per_task = std::int64_t{1} << 15;

/// How many threads tasks would run on, from here.
int usable_threads();

void run_tasks(std::int64_t count, const std::function<void(std::int64_t)>& task);

/// Calls `task(i)` for each i in [0, count), and rethrows an exception from any of them.
///
/// Callers cut their work by its size alone, so that results do not depend on the thread count.
template <class Task>
void parallel_for(std::int64_t count, const Task& task) {
  if (count == 1) return task(0);
  run_tasks(count, std::cref(task));
}

/// The same for tasks that overwrite their operands: if it throws, none has run.
///
/// `prepare()` gives a function that runs any task and cannot fail. The caller prepares first, and
/// takes over the tasks of a thread that finds no memory.
template <class Prepare>
void parallel_for_in_place(std::int64_t count, const Prepare& prepare) {
  auto own = prepare();
  const std::thread::id caller = std::this_thread::get_id();
  std::array<bool, max_tasks> is_left = {};
  const auto help = [&](std::int64_t task) __attribute__((noinline)) {
    try {
      prepare()(task);
    } catch (const std::bad_alloc&) {
      is_left[task] = true;
    }
  };
  parallel_for(count, [&](std::int64_t task) {
    std::this_thread::get_id() == caller ? own(task) : help(task);
  });
  for (std::int64_t task = 0; task < count; ++task) {
    if (is_left[task]) own(task);
  }
}

/// How many tasks are worth making for this many multiply-adds. A power of two shares out evenly.
inline std::int64_t tasks_for(double work) {
  constexpr double least_work_per_task = 1 << 17;
  const double tasks = std::clamp<double>(work / least_work_per_task, 1, max_tasks);
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(tasks)));
}

/// Calls `run(begin, end)` on runs of pieces that cover [0, count). They may allocate workspace.
template <class Run>
void share_out(const char* operation, std::int64_t count, double work, const Run& run) {
  const std::int64_t tasks = std::min(count, tasks_for(work));
  const auto begin_of = [&](std::int64_t task) {
    return count / tasks * task + count % tasks * task / tasks;
  };
  try {
    parallel_for(tasks, [&](std::int64_t task) { run(begin_of(task), begin_of(task + 1)); });
  } catch (const std::bad_alloc&) {
    throw_out_of_memory(operation);
  }
}

}  // namespace leangrad::detail
