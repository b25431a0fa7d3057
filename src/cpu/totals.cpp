#include "cpu/totals.hpp"

#include <cstring>

#include "core/storage.hpp"
#include "cpu/dispatch.hpp"

namespace leangrad::detail {

Totals::Totals(const char* operation, const View& output, DType computed, std::int64_t copies)
    : output_(&output), dtype_(computed == i64 ? i64 : f64), copies_(copies) {
  if (copies > 1 || output.dtype != dtype_) {
    buffer_ = allocate(operation, copies * output.numel, dtype_);
  }
  std::memset(for_task(0), 0, bytes_for(copies * output.numel, dtype_));
}

void* Totals::for_task(std::int64_t task) const {
  if (!buffer_.defined()) return output_->data;
  return data_of<std::byte>(buffer_) + (copies_ > 1 ? bytes_for(task * output_->numel, dtype_) : 0);
}

void Totals::finish() const {
  if (!buffer_.defined()) return;
  const TypedKernels& kernels = kernels_for(dtype_);
  const auto add = kernels.map[static_cast<std::size_t>(Opcode::add)];
  for (std::int64_t left = copies_; left > 1; left -= left / 2) {
    const Source front{for_task(0), false};
    const Source back{for_task(left - left / 2), false};
    add(front, back, front, {for_task(0), static_cast<std::size_t>(left / 2 * output_->numel)});
  }
  const Tile all{0, 1, output_->numel, 0, 1};
  kernels.store[static_cast<std::size_t>(output_->dtype)](for_task(0), all, output_->data);
}

}  // namespace leangrad::detail
