// Samples of a tape's storage through both passes.
#pragma once

#include <cstddef>
#include <vector>

#include "leangrad/autodiff/memory_report.hpp"

namespace leangrad::detail {

class Recording;

/// A sample walks the tape, so on a long one they thin out. Each then has the most that was live
/// at any of the steps that it stands for.
class Timeline {
 public:
  static constexpr std::size_t most_samples = 512;

  void step(const Recording& recording) noexcept;
  const std::vector<MemorySample>& samples() const { return samples_; }

 private:
  void thin_out();

  std::vector<MemorySample> samples_;
  std::size_t steps_ = 0;
  std::size_t stride_ = 1;
};

}  // namespace leangrad::detail
