#include "leangrad/transforms/scalar_scan.hpp"

#include <algorithm>

#include "compiler/run/binomial.hpp"
#include "core/fail.hpp"

namespace leangrad::detail {
namespace {

// A block of this size stays in the cache, and is long enough to hide the cost of starting it.
constexpr std::size_t short_block_bytes = std::size_t{256} << 10;

}  // namespace

void throw_changed_rerun(const char* operation) {
  fail<TapeError>(operation,
                  "the function must give the same result when the backward pass runs it again, "
                  "but something that it refers to has changed");
}

void require_scan_steps(std::int64_t steps) {
  if (steps < 0) fail<DomainError>("scan", "the number of steps must not be negative, got ", steps);
}

void throw_changed_state(MatrixSize before, MatrixSize after, std::int64_t step) {
  fail<ShapeError>("scan", "the state must stay ", before.rows, " x ", before.columns,
                   ", but step ", step, " gave ", after.rows, " x ", after.columns);
}

StateSchedule::StateSchedule(std::int64_t steps, std::size_t budget_bytes, std::size_t spare_bytes,
                             std::size_t state_bytes, std::size_t fixed_bytes,
                             const MemoryUse& step)
    : budget_bytes_(budget_bytes), saved_{0} {
  const std::size_t slot_bytes = state_bytes + sizeof(std::int64_t);
  const std::size_t least = fixed_bytes + step.saved_bytes + step.record_bytes + 2 * slot_bytes;
  if (budget_bytes < least || budget_bytes - least < spare_bytes) {
    fail<OutOfMemory>("scan", "one step needs ", least, " bytes, but the budget is ", budget_bytes,
                      ", of which ", spare_bytes, " are spare");
  }
  // The states get half of what is free. The rest is for a block, and for steps that grow.
  const std::size_t half = (budget_bytes - least - spare_bytes) / 2;
  const auto count = static_cast<std::size_t>(steps);
  slots_ = 1 + half / slot_bytes;
  if (half >= short_block_bytes) {
    // If each block has a saved state, no step runs more than twice.
    const std::size_t step_bytes = std::max(step.logical_bytes + step.record_bytes, sizeof(double));
    const std::size_t wanted =
        std::max(divide_up<std::size_t>(count, slots_), short_block_bytes / step_bytes);
    block_ = static_cast<std::int64_t>(
        std::clamp<std::size_t>(half / 3 / step_bytes, 1, std::max<std::size_t>(wanted, 1)));
  }
  // Blocks may have to become shorter, and a few more states then save many steps.
  slots_ =
      std::min({slots_, count,
                std::max(divide_up<std::size_t>(count, block_), short_block_bytes / slot_bytes)});
  room_bytes_ = budget_bytes - fixed_bytes - (slots_ + 1) * slot_bytes;
  saved_.reserve(slots_);
}

std::size_t StateSchedule::last_slot_before(std::int64_t end) {
  while (saved_.back() >= end) saved_.pop_back();
  return saved_.size() - 1;
}

std::int64_t StateSchedule::advance(std::int64_t from, std::int64_t end) const {
  const auto blocks = divide_up(end - from, block_);
  return from +
         block_ * binomial_advance(blocks, static_cast<std::int64_t>(slots_ - saved_.size()) + 1);
}

std::size_t StateSchedule::take_slot(std::int64_t step) {
  saved_.push_back(step);
  return saved_.size() - 1;
}

bool StateSchedule::may_extend(std::int64_t steps, std::size_t bytes) {
  if (bytes <= room_bytes_ / 2) return true;
  block_ = std::max<std::int64_t>(steps / 2, 1);
  return false;
}

void StateSchedule::require_room(std::int64_t step, std::size_t bytes) const {
  if (bytes <= room_bytes_) return;
  fail<OutOfMemory>("scan", "step ", step,
                    " takes more than the first, and has passed the budget of ", budget_bytes_,
                    " by ", bytes - room_bytes_, " bytes. Keep room for it with spare_bytes");
}

}  // namespace leangrad::detail
