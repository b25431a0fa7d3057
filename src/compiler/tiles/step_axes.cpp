#include "compiler/tiles/step_axes.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include "compiler/passes/batching.hpp"

namespace leangrad::detail {
namespace {

// The axis that `position_in(i)` picks of each operand, counting from its end, or 0 for none.
template <class Position>
StepAxis axis_at(const Step& step, int of_space, const Position& position_in) {
  StepAxis axis{1, of_space, {}};
  for (std::size_t i = 0; i < step.operands(); ++i) {
    const Shape& shape = step.operand(i).shape;
    const int position = position_in(i);
    const bool has_it = position < 0 && -position <= shape.rank() && shape[position] > 1;
    axis.of_operand.push_back(has_it ? shape.rank() + position : StepAxis::absent);
    if (has_it) axis.extent = shape[position];
  }
  return axis;
}

bool is_summed(const Step& step, const StepAxis& axis) {
  return std::ranges::count(span_of(axis.of_operand).last(step.writes.size()), StepAxis::absent) >
         0;
}

std::vector<StepAxis> axes_in_space(const Step& step, const Shape& space) {
  std::vector<StepAxis> axes;
  for (int i = 0; i < space.rank(); ++i) {
    if (space[i] == 1) continue;
    axes.push_back(axis_at(step, i, [&](std::size_t /*operand*/) { return i - space.rank(); }));
    axes.back().extent = space[i];
  }
  return axes;
}

std::vector<StepAxis> axes_in_map(const Step& step, const AxisMap& map) {
  const auto letters_of = [&](std::size_t i) -> const std::string& {
    return i < step.reads.size() ? map.reads[i] : map.writes[i - step.reads.size()];
  };
  int batch_rank = 0;
  std::string letters;
  for (std::size_t i = 0; i < step.operands(); ++i) {
    const int own = static_cast<int>(letters_of(i).size());
    batch_rank = std::max(batch_rank, step.operand(i).shape.rank() - own);
    for (const char letter : letters_of(i)) {
      if (letter != '*' && letters.find(letter) == std::string::npos) letters += letter;
    }
  }

  std::vector<StepAxis> axes;
  for (int back = batch_rank; back > 0; --back) {
    axes.push_back(axis_at(step, StepAxis::absent, [&](std::size_t i) {
      return -back - static_cast<int>(letters_of(i).size());
    }));
  }
  for (const char letter : letters) {
    axes.push_back(axis_at(step, StepAxis::absent, [&](std::size_t i) {
      const std::size_t at = letters_of(i).find(letter);
      return at == std::string::npos ? 0 : -static_cast<int>(letters_of(i).size() - at);
    }));
  }
  const bool can_add = step.is<primitive::Matmul>() || step.is<primitive::ScatterAdd>();
  std::erase_if(axes, [&](const StepAxis& axis) {
    return axis.extent == 1 || (!can_add && is_summed(step, axis));
  });
  return axes;
}

std::vector<StepAxis> only_outermost(std::vector<StepAxis> axes) {
  if (axes.size() > 1) axes.erase(axes.begin() + 1, axes.end());
  return axes;
}

}  // namespace

bool takes_positions(const Step& step) {
  return step.is<primitive::Random>() || step.is<primitive::Sample>() ||
         (step.is<primitive::Host>() && std::get<primitive::Host>(step.primitive).takes_positions);
}

std::vector<StepAxis> tileable_axes(const Step& step, bool may_reorder) {
  if (step.is_launch()) {
    std::vector<StepAxis> axes = axes_in_space(step, step.space);
    if (!step.is_kernel() && !may_reorder)
      std::erase_if(axes, [&](const StepAxis& axis) { return is_summed(step, axis); });
    return axes;
  }
  if (step.kind != Step::Kind::primitive || step.is<primitive::Transfer>()) return {};
  if (takes_positions(step))
    return only_outermost(axes_in_space(step, step.operand(step.operands() - 1).shape));
  const AxisMap map = axes_of(step);
  if (!map.has_batch) return {};
  return map.reads_contiguous ? only_outermost(axes_in_map(step, map)) : axes_in_map(step, map);
}

Cut cut_of(const Window& window, int axis, std::int64_t extent) {
  if (axis == StepAxis::absent || window.strides[axis] <= 0) return uncut;
  const Cut stride = window.shape[axis] / extent * window.strides[axis];
  const std::int64_t period = extent * stride;
  std::int64_t low = (window.offset % period + period) % period;
  std::int64_t high = low + stride - window.strides[axis];
  for (int other = 0; other < window.shape.rank(); ++other) {
    if (other == axis || window.strides[other] % period == 0) continue;
    (window.strides[other] < 0 ? low : high) += (window.shape[other] - 1) * window.strides[other];
  }
  return low >= 0 && high < stride ? stride : uncut;
}

Cut cut_of(const Step& step, const StepAxis& axis, std::int64_t extent, std::size_t buffer) {
  std::optional<Cut> all;
  for (std::size_t i = 0; i < step.operands(); ++i) {
    if (step.operand(i).buffer != buffer) continue;
    const bool is_target = step.is<primitive::ScatterAdd>() && buffer == step.writes[0].buffer;
    const Cut cut = is_target && axis.of_operand[i] == StepAxis::absent
                        ? scattered
                        : cut_of(step.operand(i), axis.of_operand[i], extent);
    if (all.value_or(cut) != cut) return uncut;
    all = cut;
  }
  return all.value_or(uncut);
}

}  // namespace leangrad::detail
