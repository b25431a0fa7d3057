// Tells a Monitor of each step, and draws its bar.
#pragma once

#include <chrono>
#include <mutex>

#include "distributed/rank_scope.hpp"
#include "leangrad/infer/monitor.hpp"

namespace leangrad::detail {

class Reporter {
 public:
  Reporter(const char* title, const infer::Monitor& monitor, std::int64_t total);
  /// Leaves the bar on a line of its own.
  ~Reporter();
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  // Any thread may call these.
  void count_step(std::optional<double> loss, bool diverged);
  void stop() noexcept { is_stopped_ = true; }
  /// If the run communicates, this asks the other ranks too.
  bool is_stopped() const;
  bool communicates() const noexcept { return !ranks_.is_alone(); }

 private:
  using Clock = std::chrono::steady_clock;

  void draw() noexcept;

  const char* title_;
  const infer::Monitor& monitor_;
  const bool has_bar_;
  RankScope ranks_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;
  infer::Progress progress_;
  Clock::time_point drawn_ = start_;
};

}  // namespace leangrad::detail
