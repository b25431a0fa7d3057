// The gradient of a slice is added into a part of a buffer. But a sum into shifted parts,
// out[i + s] += g[i], is also out[j] = sum of g[j - s], once g has margins of zeros.
#include <algorithm>
#include <optional>

#include "compiler/analysis/boxes.hpp"
#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

// The terms of a sum into parts are made one at a time, and those of a stencil all at once.
constexpr std::size_t most_stencil_arrays = 2;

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
  const BufferUsers users_;
  std::vector<std::optional<std::vector<Step>>> replaced_;
};

}  // namespace

void turn_sums_into_stencils(Script& script) {
  if (writes_large_parts(script)) StencilFinder(script).run();
}

}  // namespace leangrad::detail
