#include "compiler/run/batch_runner.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "autodiff/rules/linear.hpp"
#include "compiler/passes/batching.hpp"
#include "compiler/script/sequence_recorder.hpp"
#include "core/small_vector.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "kernel/run.hpp"
#include "ops/batched_products.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* vmap_name = "vmap";

using Operands = SmallVector<Tensor>;

void run_on_tensors(const Primitive& primitive, const Operands& operands, std::size_t reads) {
  SmallVector<const View*> views;
  for (const Tensor& x : operands) views.push_back(Access::view(x));
  const Views all = span_of(views);
  run_on_views(primitive, all.first(reads), all.subspan(reads));
}

// One step that runs a primitive without batch axes for each member in turn.
primitive::Host in_turn(const Primitive& primitive, RandomStream first, std::uint64_t calls_apart) {
  const auto work = [primitive, calls_apart](Views reads, Views writes, RandomStream stream) {
    for (std::int64_t i = 0; i < writes[0]->shape[0]; ++i, stream.call += calls_apart) {
      Operands members;
      for (const Views views : {reads, writes}) {
        for (const View* view : views) members.push_back(select_at(Access::share(view), 0, i));
      }
      run_on_tensors(with_stream(primitive, stream), members, reads.size());
    }
  };
  return {name_of_primitive(primitive), work, first};
}

// Merges the members' axis into the one that has the number `axis` in a member.
Tensor merged_into(const Tensor& x, int axis) {
  Shape shape = axes_between(x.shape(), 1, x.dim());
  shape[axis] *= x.size(0);
  return reshape_to(vmap_name, move_axis(vmap_name, x, 0, axis), shape);
}

Primitive with_leading_axis(Primitive primitive) {
  const auto shift = [](auto& each) {
    if constexpr (requires { each.axis; }) ++each.axis;
  };
  std::visit(shift, primitive);
  return primitive;
}

Tensor transposed_matrices(const Tensor& x) {
  return swap_axes(vmap_name, x, x.dim() - 2, x.dim() - 1);
}

class BatchRunner {
 public:
  /// `arrays` has those of the buffers that no step makes.
  BatchRunner(const Script& script, std::int64_t members, const Batching& plan,
              std::span<const BatchStream> streams, std::vector<Tensor> arrays)
      : script_(script),
        members_(members),
        streams_(streams),
        uses_(uses_of(script)),
        plan_(plan),
        is_recorded_(is_recorded(arrays)),
        arrays_(std::move(arrays)) {}

  void run_steps() {
    for (std::size_t i = 0; i < script_.steps.size(); ++i) {
      const Step& step = script_.steps[i];
      for (const Window& write : step.writes) provide(step, write.buffer);
      const bool has_members = varies(step) && !plan_.runs_on_sums[i];
      if (step.is_kernel()) run_kernel(step, has_members);
      if (step.loop != nullptr) record_sequence(step);
      if (step.kind == Step::Kind::primitive) has_members ? run_for_members(step) : run_once(step);
      for (const auto* windows : {&step.reads, &step.writes}) {
        for (const Window& each : *windows) {
          if (!each.is_number() &&
              std::max(uses_[each.buffer].last_read, uses_[each.buffer].last_write) == i)
            arrays_[each.buffer] = {};
        }
      }
    }
  }

  /// The window for every member, with unit axes after the first to make up `rank` more.
  Tensor stacked(const Window& window, int rank = 0) const {
    const View& array = *Access::view(arrays_[window.buffer]);
    Shape shape = members_;
    Strides strides = form_of(window) == BatchForm::stacked ? array.strides[0] : 0;
    for (int axis = -std::max(rank, window.shape.rank()); axis < 0; ++axis) {
      const bool has_it = -axis <= window.shape.rank();
      shape.push_back(has_it ? window.shape[axis] : 1);
      strides.push_back(has_it ? window.strides[axis] : 0);
    }
    return make_view(array, std::move(shape), std::move(strides), window.offset);
  }

  Tensor summed(const Window& window) const {
    if (form_of(window) == BatchForm::summed) return single(window);
    const Tensor each = stacked(window);
    constexpr AxisSet first_axis = 1;
    return sum_over(each, {vmap_name, first_axis, window.shape, each.dtype()});
  }

 private:
  BatchForm form_of(const Window& window) const {
    return window.is_number() ? BatchForm::shared : plan_.forms[window.buffer];
  }

  bool varies(const Step& step) const {
    const auto is_shared = [&](const Window& each) { return form_of(each) == BatchForm::shared; };
    return !std::ranges::all_of(step.reads, is_shared) ||
           !std::ranges::all_of(step.writes, is_shared);
  }

  Tensor single(const Window& window) const {
    return make_view(*Access::view(arrays_[window.buffer]), window.shape, window.strides,
                     window.offset);
  }

  void provide(const Step& step, std::size_t index) {
    if (arrays_[index].defined()) return;
    const Buffer& buffer = script_.buffers[index];
    const std::int64_t count = plan_.forms[index] == BatchForm::stacked ? members_ : 1;
    arrays_[index] =
        allocate(step.names[0], {count, numel_of(buffer.shape)}, buffer.dtype, buffer.device);
    // Or else a recorder outside would compute the constant that its first writer may start it
    // with.
    if ((uses_[index].writers > 1 && is_recorded_) || step.loop != nullptr)
      StepRecorder::current()->expect_parts(*Access::view(arrays_[index]));
  }

  void run_kernel(const Step& step, bool has_members) const {
    const Shape space =
        has_members ? with_axis(step.names[0], step.space, 0, members_) : step.space;
    const std::int64_t numel = checked_numel(step.names[0], space);
    const auto operand = [&](const Window& window) {
      if (form_of(window) != BatchForm::stacked) return single(window);
      return has_members ? stacked(window, step.space.rank()) : summed(window);
    };

    Operands held;
    SmallVector<Argument> inputs;
    for (const Window& read : step.reads) {
      inputs.push_back(read.is_number() ? Argument{.number = read.number}
                                        : Argument::of(held.emplace_back(operand(read))));
    }
    SmallVector<const View*> outputs;
    SmallVector<std::pair<Tensor, Tensor>, 1> copies;
    for (const Window& write : step.writes) {
      Tensor out = operand(write);
      // A kernel's totals must be contiguous.
      if (out.numel() < numel && !out.is_contiguous()) {
        const Tensor totals = allocate(step.names[0], out.shape(), out.dtype(), out.device());
        copies.emplace_back(totals, std::exchange(out, totals));
      }
      outputs.push_back(Access::view(held.emplace_back(std::move(out))));
    }
    launch({step.names[0], step.program.get(), step.dtype, space, numel, span_of(inputs),
            span_of(outputs), step.fold});
    for (const auto& [from, to] : copies)
      copy_into(step.names[0], Argument::of(from), *Access::view(to));
  }

  // A sequence is recorded only inside compile, which gets one for all the members.
  void record_sequence(const Step& step) {
    ScriptLoop loop = *step.loop;
    std::vector<Tensor> ports;
    for (const Window& port : step.reads) {
      const View* array = port.is_number() ? nullptr : Access::view(arrays_[port.buffer]);
      ports.push_back(array ? make_view(*array, array->shape, array->strides, port.offset)
                            : Tensor());
    }
    for (const ScriptLoop::Checkpoints& each : loop.checkpoints)
      ports[each.rows] = slice_view(*Access::view(ports[each.rows]), 1, 0, each.pitch);

    SequenceBuilder sequence(std::move(loop), ports);
    const auto batched = [&](const Script& script) {
      const Batching& plan = plan_.bodies[bodies_run_++];
      return record_body(ports, {},
                         [&](const Tensors& stand_ins, std::vector<Generator>& /*none*/) {
                           std::vector<Tensor> arrays;
                           for (const Buffer& each : script.buffers)
                             arrays.push_back(each.is_computed() ? Tensor() : stand_ins[each.slot]);
                           BatchRunner(script, members_, plan, {}, std::move(arrays)).run_steps();
                           return Tensors();
                         });
    };
    std::vector<std::size_t> all(ports.size());
    std::iota(all.begin(), all.end(), 0);
    sequence.loop.body = sequence.bound(batched(step.loop->body), all, {});
    sequence.loop.rest = sequence.bound(batched(step.loop->rest), all, {});
    std::move(sequence).record();
  }

  // On what the members share, and on the sums of the rest.
  void run_once(const Step& step) const {
    Operands operands;
    for (const auto* windows : {&step.reads, &step.writes}) {
      for (const Window& each : *windows)
        operands.push_back(form_of(each) == BatchForm::stacked ? summed(each) : single(each));
    }
    if (!step.is<primitive::Matmul>())
      return run_on_tensors(step.primitive, operands, step.reads.size());
    multiply_into(operands[0], operands[1], operands[2],
                  std::get<primitive::Matmul>(step.primitive).zeros);
  }

  void run_for_members(const Step& step) const {
    if (members_ == 0) return;
    const AxisMap map = axes_of(step);
    Operands operands = with_one_batch_rank(step, map);
    const bool sums = !step.writes.empty() && form_of(step.writes[0]) == BatchForm::summed;
    if (step.is<primitive::Matmul>()) return multiply(step, operands, sums);

    if (sums) merge_members_into_sum(step, map, operands);
    for (Tensor& read : std::span(operands.data(), step.reads.size())) {
      if (map.reads_contiguous && !read.is_contiguous())
        read = materialise(vmap_name, *Access::view(read));
    }
    run_on_tensors(sums            ? step.primitive
                   : map.has_batch ? with_leading_axis(step.primitive)
                                   : each_in_turn(step),
                   operands, step.reads.size());
  }

  // The members become more terms along the axis that the primitive sums.
  void merge_members_into_sum(const Step& step, const AxisMap& map, Operands& operands) const {
    const int axis =
        step.reads[0].shape.rank() - static_cast<int>(map.reads[0].size() - summed_axis_of(map));
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const bool is_total = i >= step.reads.size() || step.reads[i].buffer == step.writes[0].buffer;
      operands[i] = is_total ? single(step.writes[0]) : merged_into(operands[i], axis);
    }
  }

  // The reads and then the writes, padded so that the members' axis is the same batch axis of all.
  Operands with_one_batch_rank(const Step& step, const AxisMap& map) const {
    SmallVector<std::pair<const Window*, int>> windows;
    int batch_rank = 0;
    const auto list = [&](const std::vector<Window>& some, const std::vector<std::string>& axes) {
      for (std::size_t i = 0; i < some.size(); ++i) {
        const int own = map.has_batch ? static_cast<int>(axes[i].size()) : some[i].shape.rank();
        windows.emplace_back(&some[i], own);
        batch_rank = std::max(batch_rank, some[i].shape.rank() - own);
      }
    };
    list(step.reads, map.reads);
    list(step.writes, map.writes);
    Operands operands;
    for (const auto& [window, own] : windows)
      operands.push_back(stacked(*window, batch_rank + own));
    return operands;
  }

  Primitive each_in_turn(const Step& step) const {
    const RandomStream recorded = stream_of(step.primitive);
    if (!draws_from_argument(step)) return in_turn(step.primitive, recorded, 0);
    auto [first, calls_for_each] = streams_[recorded.argument];
    first.call += recorded.call;
    return in_turn(step.primitive, first, calls_for_each);
  }

  // The members join the rows, the columns or the sum of one large product where they can.
  void multiply(const Step& step, Operands& operands, bool sums) const {
    const auto hold_once = [&](std::size_t i) {
      operands[i] = slice_view(*Access::view(operands[i]), 0, 0, 1);
    };
    if (sums) {
      hold_once(2);
    } else if (form_of(step.reads[1]) == BatchForm::shared) {
      hold_once(1);
    } else if (form_of(step.reads[0]) == BatchForm::shared) {
      hold_once(0);
      // Dot products with one vector are a matrix times that vector.
      if (numel_of(step.writes[0].shape) == 1)
        operands = {transposed_matrices(operands[1]), transposed_matrices(operands[0]),
                    operands[2]};
    }
    multiply_into(operands[0], operands[1], operands[2],
                  std::get<primitive::Matmul>(step.primitive).zeros);
  }

  const Script& script_;
  std::int64_t members_;
  std::span<const BatchStream> streams_;
  std::vector<Uses> uses_;
  const Batching& plan_;
  std::size_t bodies_run_ = 0;
  bool is_recorded_;
  std::vector<Tensor> arrays_;  // Of each buffer. The first axis of a stacked one is the members'.
};

}  // namespace

std::vector<Tensor> run_batched(const Script& script, std::int64_t members,
                                const std::vector<bool>& is_summed,
                                std::span<const BatchStream> streams) {
  // No step runs for an empty batch, so none could make its sums.
  const Batching plan =
      plan_batching(script, members > 0 ? is_summed : std::vector<bool>(is_summed.size()));
  std::vector<Tensor> arrays;
  for (const Buffer& buffer : script.buffers) arrays.push_back(buffer.constant);
  BatchRunner runner(script, members, plan, streams, std::move(arrays));
  runner.run_steps();
  std::vector<Tensor> results;
  for (std::size_t i = 0; i < is_summed.size(); ++i)
    results.push_back(is_summed[i] ? runner.summed(script.results[i])
                                   : runner.stacked(script.results[i]));
  return results;
}

}  // namespace leangrad::detail
