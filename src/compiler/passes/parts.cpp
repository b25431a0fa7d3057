// pad and cat copy their operand into a part of a larger buffer, and the gradient of a slice is
// added into a part of one. Each such step is a pass over memory that no kernel can join.
//
// An array can just as well be computed in the place that it would be copied to. And a sum into
// shifted parts, out[i + s] += g[i], is also out[j] = sum of g[j - s], once g has margins of zeros.
#include <algorithm>
#include <map>
#include <optional>

#include "compiler/analysis/dependencies.hpp"
#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

// Each margin is a step of its own, which a smaller array would not repay.
constexpr std::int64_t least_moved_elements = 256;

// The terms of a sum into parts are made one at a time, and those of a stencil all at once.
constexpr std::size_t most_stencil_arrays = 2;

// A part that is most of its buffer keeps little more than itself alive.
bool is_most_of(const Shape& part, const Shape& whole) {
  return 4 * numel_of(part) >= 3 * numel_of(whole) && numel_of(part) >= least_moved_elements;
}

bool is_copy(const Step& step) {
  return step.is_kernel() && step.program.get() == &identity_program();
}

// Whether a window's axes are those of its buffer, each perhaps with fewer indices.
bool is_box(const Window& window, const Shape& whole) {
  if (window.shape.rank() != whole.rank() || window.offset < 0) return false;
  const Shape first = index_of(window.offset, whole);
  const Strides strides = contiguous_strides(whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const bool is_step = window.shape[axis] == 1 || window.strides[axis] == strides[axis];
    if (!is_step || first[axis] + window.shape[axis] > whole[axis]) return false;
  }
  return true;
}

Window box_at(Window whole, const Shape& first, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) whole.offset += first[axis] * whole.strides[axis];
  whole.shape = shape;
  return whole;
}

// The steps that read and write each buffer.
struct Users {
  explicit Users(const Script& script)
      : readers(script.buffers.size()), writers(readers), is_result(readers.size()) {
    for (std::size_t i = 0; i < script.steps.size(); ++i) {
      for (const Window& read : script.steps[i].reads) {
        if (!read.is_number()) readers[read.buffer].push_back(i);
      }
      for (const Window& write : script.steps[i].writes) writers[write.buffer].push_back(i);
    }
    for (const Window& result : script.results) is_result[result.buffer] = true;
  }

  std::vector<std::vector<std::size_t>> readers, writers;
  std::vector<bool> is_result;
};

class StencilFinder {
 public:
  explicit StencilFinder(Script& script)
      : script_(script), users_(script), replaced_(script.steps.size()) {}

  void run() && {
    for (std::size_t buffer = 0; buffer < users_.writers.size(); ++buffer) {
      if (is_sum_into_parts(buffer)) turn_into_stencil(buffer);
    }
    std::vector<Step> steps;
    for (std::size_t i = 0; i < replaced_.size(); ++i) {
      if (!replaced_[i]) steps.push_back(std::move(script_.steps[i]));
      if (replaced_[i]) std::ranges::move(*replaced_[i], std::back_inserter(steps));
    }
    script_.steps = std::move(steps);
  }

 private:
  // It starts as zeros, and is read only when it is complete.
  bool is_sum_into_parts(std::size_t buffer) const {
    const Buffer& sum = script_.buffers[buffer];
    const std::vector<std::size_t>& writers = users_.writers[buffer];
    if (writers.size() < 3 || !sum.is_computed() || sum.device != cpu() ||
        users_.is_result[buffer] || !is_floating_point(sum.dtype))
      return false;
    const Step& first = script_.steps[writers[0]];
    const auto adds_term = [&](std::size_t index) {
      const Step& step = script_.steps[index];
      if (!step.is_kernel() || step.program.get() != &program_of(fn::add)) return false;
      const Window &part = step.writes[0], &term = step.reads[1];
      return step.reads[0].has_elements_of(part) && is_box(part, sum.shape) &&
             is_most_of(part.shape, sum.shape) && !term.is_number() && term.buffer != buffer &&
             term.shape == part.shape && script_.buffers[term.buffer].dtype == sum.dtype &&
             users_.writers[term.buffer].size() == 1 && users_.writers[term.buffer][0] < index;
    };
    const auto comes_later = [&](std::size_t reader) {
      return reader > writers.back() || std::ranges::binary_search(writers, reader);
    };
    return is_copy(first) && first.reads[0].is_number() && first.reads[0].number.bits == 0 &&
           first.space == sum.shape && std::all_of(writers.begin() + 1, writers.end(), adds_term) &&
           std::ranges::all_of(users_.readers[buffer], comes_later);
  }

  // The one box that the later steps read, if they are kernels, which take any strides. Or else the
  // whole.
  Window wanted_of(std::size_t buffer, std::vector<Window*>& reads) const {
    for (const std::size_t reader : users_.readers[buffer]) {
      for (Window& read : script_.steps[reader].reads) {
        if (reader > users_.writers[buffer].back() && read.buffer == buffer) reads.push_back(&read);
      }
    }
    const auto is_first = [&](const Window* each) { return each->has_elements_of(*reads[0]); };
    const auto is_kernel = [&](std::size_t reader) { return script_.steps[reader].is_kernel(); };
    const bool is_one_box =
        !reads.empty() && std::ranges::all_of(users_.readers[buffer], is_kernel) &&
        std::ranges::all_of(reads, is_first) && is_box(*reads[0], script_.buffers[buffer].shape);
    if (is_one_box) return *reads[0];
    reads.clear();
    return whole_of(script_, buffer);
  }

  void turn_into_stencil(std::size_t buffer) {
    const Buffer sum = script_.buffers[buffer];
    const std::span adders = std::span(users_.writers[buffer]).subspan(1);
    std::vector<Window*> reads;
    const Window wanted = wanted_of(buffer, reads);
    // Where the wanted box starts, as seen from the first element of each term.
    std::vector<Shape> shifts;
    std::vector<Window> arrays;
    for (const std::size_t adder : adders) {
      const Step& step = script_.steps[adder];
      Shape& shift = shifts.emplace_back(index_of(wanted.offset, sum.shape));
      for (int axis = 0; axis < shift.rank(); ++axis)
        shift[axis] -= index_of(step.writes[0].offset, sum.shape)[axis];
      if (std::ranges::none_of(
              arrays, [&](const Window& each) { return each.has_elements_of(step.reads[1]); }))
        arrays.push_back(step.reads[1]);
    }
    if (arrays.size() > most_stencil_arrays) return;

    std::vector<Step> steps;
    std::vector<Window> terms(adders.size());
    for (const Window& array : arrays) {
      const auto is_its_term = [&](std::size_t i) {
        return script_.steps[adders[i]].reads[1].has_elements_of(array);
      };
      Shape before = index_of(0, array.shape), extent = array.shape;
      for (std::size_t i = 0; i < adders.size(); ++i) {
        for (int axis = 0; is_its_term(i) && axis < extent.rank(); ++axis) {
          before[axis] = std::max(before[axis], -shifts[i][axis]);
          extent[axis] = std::max(extent[axis], shifts[i][axis] + wanted.shape[axis]);
        }
      }
      const Window inner = with_margins(array, before, extent, steps);
      for (std::size_t i = 0; i < adders.size(); ++i) {
        if (is_its_term(i)) terms[i] = box_at(inner, shifts[i], wanted.shape);
      }
    }

    Window total{.number = Scalar::of(0.0)};
    for (std::size_t i = 0; i < adders.size(); ++i) {
      Step& step = steps.emplace_back(script_.steps[adders[i]]);
      step.space = wanted.shape;
      step.reads = {total, terms[i]};
      const bool is_in_place = i + 1 == adders.size() && reads.empty();
      step.writes = {
          total = is_in_place ? wanted : add_buffer(script_, wanted.shape, sum.dtype, sum.device)};
    }
    for (Window* read : reads) *read = total;
    for (const std::size_t writer : users_.writers[buffer]) replaced_[writer].emplace();
    replaced_[adders.back()] = std::move(steps);
  }

  // A copy that has zeros for `before` indices of each axis, and from its end up to `extent`.
  Window with_margins(const Window& array, const Shape& before, Shape extent,
                      std::vector<Step>& steps) {
    for (int axis = 0; axis < extent.rank(); ++axis) extent[axis] += before[axis];
    const Buffer like = script_.buffers[array.buffer];
    Window rest = add_buffer(script_, extent, like.dtype, like.device);
    const auto copy = [&](const Window& from, const Window& to) {
      if (numel_of(to.shape) > 0)
        steps.emplace_back(copy_step(script_, {"add_slice"}, from, to)).kind = Step::Kind::kernel;
    };
    for (int axis = 0; axis < extent.rank(); ++axis) {
      const auto part = [&](std::int64_t begin, std::int64_t end) {
        Window made = rest;
        made.offset += begin * rest.strides[axis];
        made.shape[axis] = end - begin;
        return made;
      };
      const std::int64_t end = before[axis] + array.shape[axis];
      copy({.number = Scalar::of(0.0)}, part(0, before[axis]));
      copy({.number = Scalar::of(0.0)}, part(end, extent[axis]));
      rest = part(before[axis], end);
    }
    copy(array, rest);
    return rest;
  }

  Script& script_;
  const Users users_;
  std::vector<std::optional<std::vector<Step>>> replaced_;
};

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
  Users users_;
  std::vector<bool> is_removed_, is_assembled_;
  std::map<std::size_t, Window>
      moved_;  // For a buffer that an array was moved into, where that is.
};

}  // namespace

void fuse_parts(Script& script) {
  const auto writes_part = [&](const Step& step) {
    if (!step.is_kernel() || step.writes.empty()) return false;
    const Shape& whole = script.buffers[step.writes[0].buffer].shape;
    return is_most_of(step.writes[0].shape, whole) &&
           numel_of(step.writes[0].shape) < numel_of(whole);
  };
  if (std::ranges::none_of(script.steps, writes_part)) return;
  StencilFinder(script).run();
  CopyRemover(script).run();
}

}  // namespace leangrad::detail
