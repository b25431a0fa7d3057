// A write that lacks the axis goes to a temporary, which a step of its own then adds to the totals.
// So no backend needs a form of its kernels that accumulates, totals are in f64 whatever the dtype,
// and threads wait for each other only at those short steps.
#include "compiler/tiles/loop_builder.hpp"

#include <algorithm>
#include <iterator>
#include <memory>
#include <numeric>

#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

// A product is added to large totals in blocks of about this size, which stay in cache.
constexpr std::size_t block_bytes = std::size_t{512} << 10U;
constexpr std::int64_t most_blocks = 32;

Step copy_of(const Script& script, const char* name, const Window& from, const Window& to) {
  return copy_step(script, {name, from.is_number() ? "(start of totals)" : "(copy)"}, from, to);
}

// `window`, which may name a value of a kernel, on other elements.
Window moved_to(const Window& elements, Window window) {
  window.buffer = elements.buffer;
  window.offset = elements.offset;
  window.strides = elements.strides;
  return window;
}

Window part_of(Window window, int axis, std::int64_t begin, std::int64_t count) {
  if (axis == StepAxis::absent) return window;
  window.offset += begin * window.strides[axis];
  window.shape[axis] = count;
  return window;
}

}  // namespace

Script LoopBuilder::body(std::int64_t tile) {
  tile_ = tile;
  transients_.clear();
  for (const auto& [step, is_repeat] : run_) add_step(step, is_repeat);
  remove_dead_code(body_);
  return std::exchange(body_, {});
}

std::vector<Step> LoopBuilder::steps_around(ScriptLoop loop) && {
  loop.ports = std::move(ports_);
  loop_step_.loop = std::make_shared<ScriptLoop>(std::move(loop));
  std::vector<Step> steps = std::move(before_);
  steps.push_back(std::move(loop_step_));
  std::ranges::move(after_, std::back_inserter(steps));
  return steps;
}

void LoopBuilder::add_step(std::size_t index, bool is_repeat) {
  const Step& whole = script_.steps[index];
  const StepAxis& axis = *group_.members.at(index);
  const char* name = whole.names[0];
  Step step = whole;
  step.is_repeat = step.is_repeat || is_repeat;
  if (is_repeat && !runs_.needs_same_bits) step.graph.checks.clear();
  if (step.is_launch()) step.space[axis.of_space] = axis.extent / group_.extent * tile_;
  if (takes_positions(step)) {
    const std::int64_t count = numel_of(step.operand(step.operands() - 1).shape);
    step.position_strides.push_back(count / group_.extent);
    if (step.is<primitive::Random>() && count / group_.extent % 2 != 0)
      granule_ = std::lcm(granule_, 2);
  }
  const bool scatters =
      step.is<primitive::ScatterAdd>() && axis.of_operand.back() == StepAxis::absent;
  for (std::size_t i = 0; i < step.reads.size() - (scatters ? 1 : 0); ++i)
    step.reads[i] = in_tile(whole.reads[i], axis.of_operand[i], false);

  if (step.is<primitive::ScatterAdd>() && !scatters && runs_.needs_same_bits) step.is_exact = true;
  if (scatters) {
    step.reads.back() = step.writes[0] = totals_for(whole, whole.writes[0]);
    const Buffer totals = body_.buffers[step.writes[0].buffer];
    if (body_.buffers[step.reads[0].buffer].dtype != totals.dtype) {
      const Window terms = temporary(step.reads[0].shape, totals.dtype, totals.device);
      body_.steps.push_back(copy_of(body_, name, std::exchange(step.reads[0], terms), terms));
    }
    return body_.steps.push_back(std::move(step));
  }

  const auto is_row_total = [&](std::size_t i) {
    return whole.is_total(whole.writes[i]) && runs_.transient.contains(whole.writes[i].buffer);
  };
  for (std::size_t i = 0; runs_.needs_same_bits && i < step.writes.size(); ++i)
    step.is_exact = step.is_exact || (step.is_launch() && is_row_total(i));

  std::vector<std::pair<Window, Window>> additions;
  for (std::size_t i = 0; i < step.writes.size(); ++i) {
    Window& write = step.writes[i];
    const Buffer buffer = script_.buffers[write.buffer];
    const int own_axis = axis.of_operand[step.reads.size() + i];
    if (own_axis == StepAxis::absent && !step.is_launch())
      return add_product_to_totals(step, totals_for(whole, write), name);
    if (own_axis == StepAxis::absent) {
      write = moved_to(temporary(write.shape, step.dtype == i64 ? i64 : f64, buffer.device), write);
      if (!is_repeat) additions.emplace_back(totals_for(whole, whole.writes[i]), write);
    } else if (is_repeat && !runs_.transient.contains(write.buffer)) {
      write.shape[own_axis] = axis.extent / group_.extent * tile_;
      write = moved_to(temporary(write.shape, buffer.dtype, buffer.device), write);
    } else {
      write = in_tile(write, own_axis, true);
    }
  }
  add_with_contiguous_writes(std::move(step));
  for (const auto& [totals, part] : additions) add_to_totals(totals, part, whole.fold, name);
}

// Totals and the results of primitives must be contiguous, as a tile of columns is not.
void LoopBuilder::add_with_contiguous_writes(Step step) {
  const char* name = step.names[0];
  std::vector<Step> copies;
  for (Window& write : step.writes) {
    const Buffer buffer = body_.buffers[write.buffer];
    if (is_contiguous(write.shape, write.strides)) continue;
    if (buffer.dtype == packed_bits) granule_ = group_.extent;
    if (step.is_launch() && !step.is_total(write)) continue;
    const Window strided = write;
    write = moved_to(temporary(write.shape, buffer.dtype, buffer.device), write);
    for (Window& read : step.reads) {
      if (read.has_elements_of(strided))
        body_.steps.push_back(copy_of(body_, name, std::exchange(read, write), write));
    }
    copies.push_back(copy_of(body_, name, write, strided));
  }
  body_.steps.push_back(std::move(step));
  std::ranges::move(copies, std::back_inserter(body_.steps));
}

void LoopBuilder::add_product_to_totals(const Step& product, const Window& totals,
                                        const char* name) {
  const Buffer operand = body_.buffers[product.reads[0].buffer];
  const Shape& shape = totals.shape;
  const int along = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
  const int rank = shape.rank();
  const auto wanted = static_cast<std::int64_t>(bytes_for(numel_of(shape), f64) / block_bytes);
  const std::int64_t blocks =
      operand.device == cpu() ? std::clamp<std::int64_t>(wanted, 1, most_blocks) : 1;
  const std::int64_t size = divide_up(divide_up(shape[along], blocks), 32) * 32;
  for (std::int64_t begin = 0; begin < shape[along]; begin += size) {
    const std::int64_t count = std::min(size, shape[along] - begin);
    Step block = product;
    for (const int i : {0, 1}) {
      const bool has_axis = along != rank - 1 - i && product.reads[i].shape[along] > 1;
      block.reads[i] = part_of(product.reads[i], has_axis ? along : StepAxis::absent, begin, count);
    }
    const Window target = part_of(totals, along, begin, count);
    block.writes[0] = temporary(target.shape, operand.dtype, operand.device);
    body_.steps.push_back(block);
    add_to_totals(target, block.writes[0], Fold::sum, name);
  }
}

void LoopBuilder::add_to_totals(const Window& totals, const Window& part, Fold fold,
                                const char* name) {
  Step& step =
      body_.steps.emplace_back(copy_step(body_, {name, "(add to totals)"}, totals, totals));
  step.reads.push_back(part);
  step.program = {std::shared_ptr<void>(), &program_of(function_of(fold))};
}

Window LoopBuilder::in_tile(Window window, int axis, bool is_written) {
  if (window.is_number()) return window;
  if (axis == StepAxis::absent) return through_port(std::move(window), {0, false}, is_written);
  const std::int64_t each = window.shape[axis] / group_.extent;
  const std::int64_t stride = each * window.strides[axis];
  window.shape[axis] = each * tile_;
  window.is_counter = false;
  return runs_.transient.contains(window.buffer)
             ? transient(std::move(window), axis)
             : through_port(std::move(window), {stride, false}, is_written);
}

// [outer, extent, cut] shrinks to [outer, tile, cut].
Window LoopBuilder::transient(Window window, int axis) {
  const Buffer& buffer = script_.buffers[window.buffer];
  const Cut cut = group_.cuts.at(window.buffer);
  const std::int64_t period = group_.extent * cut;
  const auto [known, is_new] = transients_.emplace(window.buffer, body_.buffers.size());
  if (is_new) {
    temporary(numel_of(buffer.shape) / group_.extent * tile_, buffer.dtype, buffer.device);
    body_.buffers.back().is_compared = buffer.is_compared;
  }
  window.buffer = known->second;
  window.offset = window.offset / period * tile_ * cut + window.offset % period;
  for (int other = 0; other < window.shape.rank(); ++other) {
    if (other != axis && window.strides[other] % period == 0)
      window.strides[other] = window.strides[other] / group_.extent * tile_;
  }
  return window;
}

Window LoopBuilder::through_port(Window window, ScriptLoop::Port port, bool is_written) {
  const Buffer& buffer = script_.buffers[window.buffer];
  if (buffer.dtype == packed_bits) granule_ = std::lcm(granule_, 8 / std::gcd(port.stride, 8));
  const auto [known, is_new] =
      port_of_.emplace(std::pair(window.buffer, port.stride), ports_.size());
  if (is_new) {
    ports_.push_back(port);
    loop_step_.reads.push_back(whole_of(script_, window.buffer));
  }
  ports_[known->second].accumulates |= port.accumulates;
  if (is_written && std::ranges::count(loop_step_.writes, window.buffer, &Window::buffer) == 0)
    loop_step_.writes.push_back(whole_of(script_, window.buffer));

  window.buffer = argument_for(body_, known->second, buffer);
  return window;
}

// Where the tiles add up a write. A scatter's totals start from what its buffer holds.
Window LoopBuilder::totals_for(const Step& step, const Window& write) {
  const bool scatters = step.is<primitive::ScatterAdd>();
  const auto [known, is_new] =
      totals_.emplace(std::pair(write.buffer, scatters ? -1 : write.offset), write);
  Window& totals = known->second;
  if (is_new) {
    const Buffer buffer = script_.buffers[write.buffer];
    const bool is_real = step.is_launch() ? step.dtype != i64 : is_floating_point(buffer.dtype);
    const DType dtype = is_real ? f64 : scatters ? buffer.dtype : i64;
    const Window elements = scatters ? whole_of(script_, write.buffer) : write;
    if (dtype != buffer.dtype) {
      totals = add_buffer(script_, elements.shape, dtype, buffer.device);
      after_.push_back(copy_of(script_, step.names[0], totals, elements));
    }
    const Window start{.number = is_real ? Scalar::of(identity_of<double>(step.fold))
                                         : Scalar::of(identity_of<std::int64_t>(step.fold))};
    if (!scatters || dtype != buffer.dtype)
      before_.push_back(copy_of(script_, step.names[0], scatters ? elements : start, totals));
  }
  Window target = scatters ? write : totals;
  target.buffer = totals.buffer;
  return through_port(std::move(target), {0, true}, true);
}

Window LoopBuilder::temporary(const Shape& shape, DType dtype, Device device) {
  return add_buffer(body_, shape, dtype, device);
}

}  // namespace leangrad::detail
