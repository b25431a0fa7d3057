// pad and cat copy their operand into a part of a larger buffer. It can just as well be computed in
// the place that it would be copied to.
#include <algorithm>
#include <map>

#include "compiler/analysis/boxes.hpp"
#include "compiler/analysis/dependencies.hpp"
#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

class CopyRemover {
 public:
  explicit CopyRemover(Script& script)
      : script_(script),
        users_(script),
        is_removed_(script.steps.size()),
        is_assembled_(script.buffers.size()) {
    for (std::size_t i = 0; i < is_assembled_.size(); ++i) is_assembled_[i] = is_assembled(i);
  }

  // A pad of several axes copies from one assembled buffer to the next. Those become one first.
  void run() && {
    for (std::size_t i = script_.steps.size(); i-- > 0;) {
      if (copies_into_part(i) && is_assembled_[script_.steps[i].reads[0].buffer])
        try_to_move_source(i);
    }
    for (std::size_t i = 0; i < script_.steps.size(); ++i) {
      if (copies_into_part(i) && !try_to_share_buffer(i)) try_to_move_source(i);
    }
    std::vector<std::size_t> kept;
    for (std::size_t i = 0; i < is_removed_.size(); ++i) {
      if (!is_removed_[i]) kept.push_back(i);
    }
    reorder(script_, kept);
  }

 private:
  // Whether each element is written once, by a copy or a fill.
  bool is_assembled(std::size_t buffer) const {
    std::int64_t written = 0;
    for (const std::size_t writer : users_.writers[buffer]) {
      const Step& step = script_.steps[writer];
      if (!is_copy(step) || step.is_total(step.writes[0]) || step.reads[0].buffer == buffer)
        return false;
      written += numel_of(step.space);
    }
    const Buffer& whole = script_.buffers[buffer];
    return users_.writers[buffer].size() > 1 && written == numel_of(whole.shape) &&
           whole.is_computed() && whole.device == cpu() && whole.dtype != packed_bits;
  }

  bool copies_into_part(std::size_t index) const {
    const Step& step = script_.steps[index];
    if (is_removed_[index] || !is_copy(step) || step.reads[0].is_number()) return false;
    const Buffer &from = script_.buffers[step.reads[0].buffer],
                 &to = script_.buffers[step.writes[0].buffer];
    return is_assembled_[step.writes[0].buffer] && from.dtype == to.dtype &&
           step.reads[0].shape == step.writes[0].shape && is_most_of(step.space, to.shape);
  }

  template <class Visit>
  void for_each_window_on(std::size_t buffer, const Visit& visit) {
    for (const auto* list : {&users_.readers[buffer], &users_.writers[buffer]}) {
      for (const std::size_t index : *list) {
        Step& step = script_.steps[index];
        for (std::size_t i = 0; !is_removed_[index] && i < step.operands(); ++i) {
          if (step.operand(i).buffer == buffer)
            visit(step, step.operand(i), i >= step.reads.size());
        }
      }
    }
  }

  void hand_users_over(std::size_t from, std::size_t to) {
    for (auto* lists : {&users_.readers, &users_.writers})
      std::ranges::copy(std::exchange((*lists)[from], {}), std::back_inserter((*lists)[to]));
  }

  // Only kernels take rows with gaps, and not for their totals.
  void try_to_move_source(std::size_t index) {
    const Window from = script_.steps[index].reads[0], to = script_.steps[index].writes[0];
    const Buffer& source = script_.buffers[from.buffer];
    const bool has_gaps = !is_contiguous(to.shape, to.strides);
    if (!source.is_computed() || users_.is_result[from.buffer] || from.offset != 0 ||
        moved_.contains(from.buffer) || numel_of(from.shape) != numel_of(source.shape) ||
        !is_contiguous(from.shape, from.strides) ||
        std::ranges::max(users_.writers[from.buffer]) > index)
      return;
    bool can_move = true;
    for_each_window_on(from.buffer, [&](const Step& step, const Window& window, bool is_written) {
      const bool takes_gaps =
          step.is_kernel() && !(is_written && step.is_total(window)) && is_box(window, from.shape);
      can_move = can_move && (has_gaps ? takes_gaps : step.kind != Step::Kind::opaque);
    });
    if (!can_move) return;

    is_removed_[index] = true;
    for_each_window_on(from.buffer, [&](const Step& /*step*/, Window& window, bool /*is_written*/) {
      window = has_gaps
                   ? box_at(to, index_of(window.offset, from.shape), window.shape)
                   : Window{to.buffer, to.offset + window.offset, window.shape, window.strides};
    });
    hand_users_over(from.buffer, to.buffer);
    if (!is_assembled_[from.buffer]) moved_[to.buffer] = to;
  }

  std::vector<const Step*> margins_of(std::size_t buffer, const Window& part) const {
    std::vector<const Step*> margins;
    for (const std::size_t writer : users_.writers[buffer]) {
      const Step& step = script_.steps[writer];
      if (!is_removed_[writer] && is_copy(step) && step.reads[0].is_number() &&
          !step.writes[0].has_elements_of(part))
        margins.push_back(&step);
    }
    return margins;
  }

  // An array that is padded again, as when a step is run again for its gradient, has its margins.
  bool try_to_share_buffer(std::size_t index) {
    const Window from = script_.steps[index].reads[0], to = script_.steps[index].writes[0];
    const auto moved = moved_.find(from.buffer);
    if (moved == moved_.end() || !moved->second.has_elements_of(from) ||
        users_.is_result[to.buffer] ||
        script_.buffers[from.buffer].shape != script_.buffers[to.buffer].shape)
      return false;
    const auto is_at = [&](Window window, const Window& other) {
      window.buffer = other.buffer;
      return window.has_elements_of(other);
    };
    const auto is_same_fill = [&](const Step* a, const Step* b) {
      return is_at(a->writes[0], b->writes[0]) &&
             a->reads[0].number.real() == b->reads[0].number.real() &&
             a->reads[0].number.bits == b->reads[0].number.bits && a < &script_.steps[index];
    };
    const std::vector<const Step*> margins = margins_of(to.buffer, to);
    std::int64_t covered = numel_of(to.shape);
    for (const Step* each : margins) covered += numel_of(each->space);
    if (!is_at(from, to) || covered != numel_of(script_.buffers[to.buffer].shape) ||
        !std::ranges::equal(margins_of(from.buffer, from), margins, is_same_fill))
      return false;

    for (const std::size_t writer : std::exchange(users_.writers[to.buffer], {}))
      is_removed_[writer] = true;
    for_each_window_on(to.buffer, [&](const Step& /*step*/, Window& window, bool /*is_written*/) {
      window.buffer = from.buffer;
    });
    hand_users_over(to.buffer, from.buffer);
    return true;
  }

  Script& script_;
  BufferUsers users_;
  std::vector<bool> is_removed_, is_assembled_;
  // For a buffer that an array was moved into, where that is.
  std::map<std::size_t, Window> moved_;
};

}  // namespace

void compute_parts_in_place(Script& script) {
  if (writes_large_parts(script)) CopyRemover(script).run();
}

}  // namespace leangrad::detail
