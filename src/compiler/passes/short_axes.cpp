// Vectors run along the axis whose elements are adjacent. If that is short, as the components of a
// mixture are, lanes stay empty and each total along it must be taken across them. The arrays that
// only a plan's own kernels use can lie either way, so these are stored column by column.
#include <algorithm>
#include <numeric>

#include "compiler/analysis/work.hpp"
#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

// A total across the lanes costs as much as a few vectors do, which a longer row hardly notices.
constexpr std::int64_t longest_short_row = 64;
constexpr std::int64_t least_aspect = 4;

// In the units of work_of(): to end a row, and to move an element that has no neighbour.
constexpr double to_end_row = 2;
constexpr double to_move_alone = 0.3;

bool has_short_rows(const Shape& shape) {
  return shape.rank() > 1 && shape[-1] > 1 && shape[-1] <= longest_short_row &&
         numel_of(shape) / shape[-1] >= least_aspect * shape[-1];
}

// The length of the rows in which a kernel sees all of a window, or else 0.
std::int64_t row_length_in(const Step& step, const Window& window) {
  const bool is_whole = step.is_kernel() && step.device == cpu() && !window.is_number() &&
                        has_short_rows(step.space) && window.shape == step.space;
  return is_whole && window.strides[-1] == 1 ? step.space[-1] : 0;
}

// Whether each axis of a window runs either along the rows or across them.
bool follows_rows(const Window& window, std::int64_t length) {
  std::int64_t first = window.offset % length;
  std::int64_t last = first;
  for (int axis = 0; axis < window.shape.rank(); ++axis) {
    const std::int64_t stride = window.strides[axis];
    if (stride % length != 0) (stride < 0 ? first : last) += (window.shape[axis] - 1) * stride;
  }
  return !window.is_table && first >= 0 && last < length;
}

// A product needs a stride of 1, which such a window has before and after.
bool is_matrix_of_adjacent_rows(const Window& window, std::int64_t length) {
  return window.shape.rank() == 2 && std::ranges::count(window.strides, length) == 1 &&
         std::ranges::count(window.strides, 1) == 1;
}

void transpose(Window& window, std::int64_t length, std::int64_t rows) {
  window.offset = window.offset % length * rows + window.offset / length;
  for (int axis = 0; axis < window.shape.rank(); ++axis) {
    std::int64_t& stride = window.strides[axis];
    stride = stride % length == 0 ? stride / length : stride * rows;
  }
}

class ColumnChooser {
 public:
  explicit ColumnChooser(Script& script)
      : script_(script), lengths_(script.buffers.size()), leaders_(script.buffers.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void run() && {
    for (const Step& step : script_.steps) {
      for (const Window& write : step.writes)
        lengths_[write.buffer] = std::max(lengths_[write.buffer], row_length_in(step, write));
    }
    if (std::ranges::count(lengths_, 0) == std::ssize(lengths_)) return;
    keep_fixed_layouts();
    const std::vector<double> gains = gains_of_groups();
    for (Step& step : script_.steps) {
      for (std::size_t i = 0; i < step.operands(); ++i) {
        Window& window = step.operand(i);
        if (!may_turn(window) || gains[leader_of(window.buffer)] <= 0) continue;
        const std::int64_t length = lengths_[window.buffer];
        transpose(window, length, numel_of(script_.buffers[window.buffer].shape) / length);
      }
    }
  }

 private:
  bool may_turn(const Window& window) const {
    return !window.is_number() && lengths_[window.buffer] > 0;
  }

  // Totals must stay contiguous, and bits too if they are to be tiled.
  void keep_fixed_layouts() {
    for (const Window& result : script_.results) lengths_[result.buffer] = 0;
    for (const Step& step : script_.steps) {
      for (std::size_t i = 0; i < step.operands(); ++i) {
        const Window& window = step.operand(i);
        if (!may_turn(window)) continue;
        const Buffer& buffer = script_.buffers[window.buffer];
        const std::int64_t length = lengths_[window.buffer];
        const bool is_read = i < step.reads.size();
        const bool takes_strides = step.is_kernel()
                                       ? is_read || !step.is_total(window)
                                       : is_read && (step.is<primitive::ScatterAdd>() ||
                                                     (step.is<primitive::Matmul>() &&
                                                      is_matrix_of_adjacent_rows(window, length)));
        if (!takes_strides || !buffer.is_computed() || buffer.dtype == packed_bits ||
            numel_of(buffer.shape) % length != 0 || !follows_rows(window, length))
          lengths_[window.buffer] = 0;
      }
    }
  }

  std::size_t leader_of(std::size_t buffer) {
    while (leaders_[buffer] != buffer) buffer = leaders_[buffer] = leaders_[leaders_[buffer]];
    return buffer;
  }

  // The arrays that meet in a kernel turn together. It gains by its rows, and loses by each array
  // that stays as it is.
  std::vector<double> gains_of_groups() {
    std::vector<std::pair<std::size_t, double>> of_kernels;
    for (const Step& step : script_.steps) {
      std::size_t group = nowhere;
      double lost = 0;
      for (std::size_t i = 0; i < step.operands(); ++i) {
        const Window& window = step.operand(i);
        if (row_length_in(step, window) == 0) continue;
        if (!may_turn(window)) {
          lost += script_.buffers[window.buffer].dtype == packed_bits ? 4 * to_move_alone
                                                                      : to_move_alone;
          continue;
        }
        if (group == nowhere) group = leader_of(window.buffer);
        leaders_[leader_of(window.buffer)] = group;
      }
      if (group == nowhere) continue;
      const auto length = static_cast<double>(step.space[-1]);
      const double for_each_row = to_end_row + work_for_each(step.graph) - lost * length;
      of_kernels.emplace_back(group,
                              for_each_row * static_cast<double>(numel_of(step.space)) / length);
    }
    std::vector<double> gains(leaders_.size());
    for (const auto& [group, gain] : of_kernels) gains[leader_of(group)] += gain;
    return gains;
  }

  Script& script_;
  std::vector<std::int64_t> lengths_;  // Of the rows of each buffer that may turn, and otherwise 0.
  std::vector<std::size_t> leaders_;
};

}  // namespace

void put_short_axes_first(Script& script) { ColumnChooser(script).run(); }

}  // namespace leangrad::detail
