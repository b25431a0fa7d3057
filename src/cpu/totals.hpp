// Where tasks add up a summed output.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// Zeroed accumulators in i64 or f64, so that long f32 sums keep their digits.
class Totals {
 public:
  /// Tasks that share the same sums need `copies` of them.
  Totals(const char* operation, const View& output, DType computed, std::int64_t copies);

  void* for_task(std::int64_t task) const;

  /// Adds the copies pairwise, in a fixed order, and writes the output.
  void finish() const;

 private:
  const View* output_;
  DType dtype_;
  std::int64_t copies_;
  Tensor buffer_;  // Undefined when the output itself can serve.
};

}  // namespace leangrad::detail
