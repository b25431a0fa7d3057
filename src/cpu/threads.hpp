// The library's only use of threads.
#pragma once

#include <cstdint>
#include <functional>

namespace leangrad::detail {

/// The most tasks that one operation is cut into.
inline constexpr std::int64_t max_tasks = 64;

void run_tasks(std::int64_t count, const std::function<void(std::int64_t)>& task);

/// Calls `task(i)` for each i in [0, count), and rethrows an exception from any of them.
///
/// Callers cut their work by its size alone, so that results do not depend on the thread count.
template <class Task>
void parallel_for(std::int64_t count, const Task& task) {
  if (count == 1) return task(0);
  run_tasks(count, std::cref(task));
}

}  // namespace leangrad::detail
