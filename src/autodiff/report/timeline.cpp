#include "autodiff/report/timeline.hpp"

#include <algorithm>
#include <new>

#include "autodiff/report/audit.hpp"
#include "core/memory/device_memory.hpp"

namespace leangrad::detail {

void Timeline::step(const Recording& recording) noexcept {
  const std::size_t step = steps_++;
  const std::size_t live = all_live_bytes();
  const bool is_backward = !recording.is_open();
  if (!samples_.empty() && step < samples_.back().step + stride_ &&
      samples_.back().is_backward == is_backward) {
    samples_.back().live_bytes = std::max(samples_.back().live_bytes, live);
    return;
  }
  try {
    if (samples_.size() == most_samples) thin_out();
    samples_.push_back({step, is_backward, live, saved_by_operation(recording)});
  } catch (const std::bad_alloc&) {
    // A missing sample is better than a failed pass.
  }
}

void Timeline::thin_out() {
  for (std::size_t i = 0; i < samples_.size() / 2; ++i) {
    MemorySample higher = std::move(
        samples_[2 * i + (samples_[2 * i + 1].live_bytes > samples_[2 * i].live_bytes ? 1 : 0)]);
    samples_[i] = std::move(higher);
  }
  samples_.resize(samples_.size() / 2);
  stride_ *= 2;
}

}  // namespace leangrad::detail
