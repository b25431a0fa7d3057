#include "compiler/script/script.hpp"

#include <algorithm>
#include <cstring>

#include "autodiff/tape/batch.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/copies.hpp"

namespace leangrad::detail {
namespace {

void append(std::vector<std::int64_t>& numbers, const Shape& shape) {
  numbers.push_back(shape.rank());
  numbers.insert(numbers.end(), shape.begin(), shape.end());
}

void append(std::vector<std::int64_t>& numbers, const Window& window) {
  numbers.insert(numbers.end(), {window.offset, window.number.bits,
                                 static_cast<std::int64_t>(window.number.dtype)});
  append(numbers, window.shape);
  append(numbers, window.strides);
}

bool is_same_buffer(const Buffer& a, const Buffer& b) {
  return a.origin == b.origin && a.shape == b.shape && a.dtype == b.dtype && a.device == b.device &&
         (!a.constant.defined() || is_same_constant(a.constant, b.constant));
}

bool is_same_loop(const ScriptLoop& a, const ScriptLoop& b) {
  const auto stride = &ScriptLoop::Port::stride;
  return a.extent == b.extent && a.order == b.order && a.draws == b.draws &&
         std::ranges::equal(a.ports, b.ports, {}, stride, stride) && is_same_work(a.body, b.body) &&
         is_same_work(a.rest, b.rest);
}

}  // namespace

std::size_t Buffer::bytes() const { return bytes_for(numel_of(shape), dtype); }

bool Step::has_effects() const {
  if (kind == Kind::loop) return std::ranges::any_of(loop->body.steps, &Step::has_effects);
  if (is_launch()) return !code().checks.empty();
  return kind != Kind::primitive || writes.empty();
}

Window whole_of(const Script& script, std::size_t buffer) {
  const Shape& shape = script.buffers[buffer].shape;
  return {buffer, 0, shape, contiguous_strides(shape)};
}

Window add_buffer(Script& script, const Shape& shape, DType dtype, Device device) {
  script.buffers.push_back({Buffer::Origin::computed, shape, dtype, device});
  return whole_of(script, script.buffers.size() - 1);
}

bool draws_from_argument(const Step& step) {
  const auto is_from_argument = [](const RandomStream& stream) {
    return stream.argument >= 0 && stream.script == 0;
  };
  if (step.loop == nullptr) return is_from_argument(stream_of(step.primitive));
  return std::ranges::any_of(step.loop->draws, is_from_argument, &ScriptLoop::Draws::first);
}

bool depends_on_order(const Step& launch) {
  const auto has_many_terms = [&](const Window& write) {
    return numel_of(launch.space) > 2 * numel_of(write.shape);
  };
  return is_floating_point(launch.dtype) &&
         (launch.fold == Fold::sum || launch.fold == Fold::product) &&
         std::ranges::any_of(launch.writes, has_many_terms);
}

std::size_t argument_for(Script& body, std::size_t port, const Buffer& outer) {
  const auto known = std::ranges::find_if(
      body.buffers, [&](const Buffer& each) { return each.is_argument() && each.slot == port; });
  if (known != body.buffers.end()) return known - body.buffers.begin();
  body.buffers.push_back(
      {Buffer::Origin::argument, outer.shape, outer.dtype, outer.device, {}, port});
  return body.buffers.size() - 1;
}

Step copy_step(const Script& script, std::vector<const char*> names, const Window& from,
               const Window& to) {
  const DType dtype = from.is_number() ? from.number.dtype : script.buffers[from.buffer].dtype;
  return {.kind = Step::Kind::pinned_kernel,
          .names = std::move(names),
          .reads = {from},
          .writes = {to},
          .program = {std::shared_ptr<void>(), &identity_program()},
          .dtype = std::max(unpacked(dtype), i64),
          .device = script.buffers[to.buffer].device,
          .space = to.shape};
}

std::vector<Uses> uses_of(const Script& script) {
  std::vector<Uses> uses(script.buffers.size());
  for (std::size_t i = 0; i < script.steps.size(); ++i) {
    for (const Window& read : script.steps[i].reads) {
      if (!read.is_number()) uses[read.buffer].last_read = i;
    }
    for (const Window& write : script.steps[i].writes) {
      ++uses[write.buffer].writers;
      uses[write.buffer].last_write = i;
    }
  }
  for (const Window& result : script.results) uses[result.buffer].last_read = nowhere;
  return uses;
}

Script steps_for(const Script& script, const std::vector<Window>& windows, std::size_t count) {
  std::vector<bool> is_needed(script.buffers.size());
  const auto need = [&](const std::vector<Window>& reads) {
    for (const Window& read : reads) {
      if (!read.is_number()) is_needed[read.buffer] = true;
    }
  };
  need(windows);
  Script part;
  part.buffers = script.buffers;
  while (count-- > 0) {
    const Step& step = script.steps[count];
    if (std::ranges::none_of(step.writes,
                             [&](const Window& each) { return is_needed[each.buffer]; }))
      continue;
    need(step.reads);
    part.steps.push_back(step);
  }
  std::ranges::reverse(part.steps);
  return part;
}

std::vector<std::int64_t> signature_of(const Script& script, const Step& step) {
  const auto code = [](auto each) { return static_cast<std::int64_t>(each); };
  std::vector numbers{code(step.kind), code(step.dtype), code(step.fold), code(step.reads.size())};
  numbers.push_back(code(stream_of(step.primitive).call));  // So that few draws share a signature.
  append(numbers, step.space);
  for (const Window& read : step.reads) {
    numbers.push_back(code(read.buffer));
    append(numbers, read);
  }
  for (const Window& write : step.writes) {
    numbers.push_back(code(script.buffers[write.buffer].dtype));
    numbers.push_back(std::bit_cast<std::uint16_t>(script.buffers[write.buffer].device));
    append(numbers, script.buffers[write.buffer].shape);
    append(numbers, write);
  }
  return numbers;
}

bool is_same_constant(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0 || Access::view(a) == Access::view(b)) return true;
  if (is_symbolic(a) || is_symbolic(b)) return false;
  const StepRecorder::Scope pause(nullptr);
  const auto readable = [](const Tensor& each) { return on_host("compile", *Access::view(each)); };
  return std::memcmp(data_of<void>(readable(a)), data_of<void>(readable(b)),
                     bytes_for(a.numel(), a.dtype())) == 0;
}

bool is_same_work(const Script& a, const Script& b) {
  const auto is_same_step = [&](const Step& x, const Step& y) {
    return signature_of(a, x) == signature_of(b, y) && x.primitive == y.primitive &&
           (!x.is_launch() || x.program->graph() == y.program->graph()) &&
           (x.loop == nullptr || is_same_loop(*x.loop, *y.loop));
  };
  const auto is_same_result = [](const Window& x, const Window& y) { return x.has_elements_of(y); };
  return std::ranges::equal(a.buffers, b.buffers, is_same_buffer) &&
         std::ranges::equal(a.steps, b.steps, is_same_step) &&
         std::ranges::equal(a.results, b.results, is_same_result);
}

std::vector<Tensor> call_untracked(const char* name, const Opaque& function,
                                   const std::vector<Tensor>& inputs) {
  note_unbatchable_call();
  std::vector<Tensor> results = function(inputs);
  if (std::ranges::any_of(results, &Tensor::requires_grad)) {
    fail<TapeError>(name,
                    "forward must get every tracked tensor as an input of apply, but its result "
                    "depends on another");
  }
  for (Tensor& result : results) Access::set_tape_ref(result, {});
  return results;
}

}  // namespace leangrad::detail
