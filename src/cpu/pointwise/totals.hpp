// Where tasks add up, or otherwise fold, an output.
#pragma once

#include <cstdint>

#include "kernel/backend.hpp"

namespace leangrad::detail {

/// Accumulators in i64 or f64, so that long f32 sums keep their digits.
class Totals {
 public:
  /// Tasks that share the same sums need `copies` of them.
  Totals(const Launch& launch, const View& output, std::int64_t copies);

  /// The storage that they take, beside the output.
  static std::size_t own_bytes(const Launch& launch, const View& output, std::int64_t copies);

  void* for_task(std::int64_t task) const;

  /// Folds the copies pairwise, in a fixed order, and writes the output.
  void finish() const;

 private:
  const View* output_;
  DType dtype_;
  Fold fold_;
  std::int64_t copies_;
  Tensor buffer_;  // Undefined when the output itself can serve.
};

}  // namespace leangrad::detail
