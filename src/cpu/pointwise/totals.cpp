#include "cpu/pointwise/totals.hpp"

#include <algorithm>

#include "core/memory/storage.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/pointwise/cell.hpp"

namespace leangrad::detail {

namespace {

DType dtype_of_totals(const Launch& launch) { return launch.dtype == i64 ? i64 : f64; }

}  // namespace

std::size_t Totals::own_bytes(const Launch& launch, const View& output, std::int64_t copies) {
  const DType dtype = dtype_of_totals(launch);
  return copies > 1 || output.dtype != dtype ? bytes_for(copies * output.numel, dtype) : 0;
}

Totals::Totals(const Launch& launch, const View& output, std::int64_t copies)
    : output_(&output), dtype_(dtype_of_totals(launch)), fold_(launch.fold), copies_(copies) {
  const std::int64_t count = copies * output.numel;
  if (own_bytes(launch, output, copies) > 0)
    buffer_ = allocate(launch.operation, count, dtype_, cpu());
  if (dtype_ == i64) {
    std::fill_n(static_cast<std::int64_t*>(for_task(0)), count, identity_of<std::int64_t>(fold_));
  } else {
    std::fill_n(static_cast<double*>(for_task(0)), count, identity_of<double>(fold_));
  }
}

void* Totals::for_task(std::int64_t task) const {
  if (!buffer_.defined()) return output_->data;
  return data_of<std::byte>(buffer_) + (copies_ > 1 ? bytes_for(task * output_->numel, dtype_) : 0);
}

void Totals::finish() const {
  if (!buffer_.defined()) return;
  const TypedKernels& kernels = kernels_for(dtype_);
  const auto combine = kernels.map[index(function_of(fold_).opcode)];
  for (std::int64_t left = copies_; left > 1; left -= left / 2) {
    const Source front{for_task(0), false};
    const Source back{for_task(left - left / 2), false};
    combine(front, back, front, {for_task(0), static_cast<std::size_t>(left / 2 * output_->numel)});
  }
  const Tile all{0, 1, output_->numel, 0, 1};
  kernels.store[index(output_->dtype)](for_task(0), all, output_->data);
}

}  // namespace leangrad::detail
