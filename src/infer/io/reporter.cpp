#include "infer/io/reporter.hpp"

#include <cinttypes>
#include <cstdio>

#include <unistd.h>

namespace leangrad::detail {
namespace {

// A run that is over sooner than this draws nothing.
constexpr std::chrono::milliseconds redraw_interval{200};

}  // namespace

Reporter::Reporter(const char* title, const infer::Monitor& monitor, std::int64_t total)
    : title_(title),
      monitor_(monitor),
      has_bar_(monitor.progress_bar && isatty(STDERR_FILENO) != 0),
      progress_{0, total} {}

Reporter::~Reporter() {
  if (drawn_ == start_) return;
  draw();
  std::fputc('\n', stderr);
}

void Reporter::count_step(std::optional<double> loss, bool diverged) {
  const std::lock_guard lock(mutex_);
  ++progress_.done;
  progress_.loss = loss;
  progress_.divergences += diverged ? 1 : 0;
  if (has_bar_ && Clock::now() - drawn_ >= redraw_interval) draw();
  if (monitor_.callback && !is_stopped_ && !monitor_.callback(progress_)) stop();
}

bool Reporter::is_stopped() const {
  return ranks_.any(is_stopped_ || (monitor_.cancel != nullptr && *monitor_.cancel));
}

void Reporter::draw() noexcept {
  constexpr int width = 20;
  drawn_ = Clock::now();
  const double share = static_cast<double>(progress_.done) / static_cast<double>(progress_.total);
  const double seconds = std::chrono::duration<double>(drawn_ - start_).count();
  std::fprintf(stderr, "\r%s [%-*.*s] %" PRId64 "/%" PRId64 ", %.0f s left, ", title_, width,
               static_cast<int>(share * width), "####################", progress_.done,
               progress_.total, seconds / share - seconds);
  if (progress_.loss) {
    std::fprintf(stderr, "loss %-14.6g", *progress_.loss);
  } else {
    std::fprintf(stderr, "%" PRId64 " divergent     ", progress_.divergences);
  }
}

}  // namespace leangrad::detail
