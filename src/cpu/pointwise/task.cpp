#include "cpu/pointwise/task.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/memory/storage.hpp"
#include "core/small_vector.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/jit/generated_loop.hpp"
#include "cpu/pointwise/blocks.hpp"
#include "cpu/pointwise/branches.hpp"
#include "cpu/pointwise/cell.hpp"
#include "cpu/threads.hpp"
#include "kernel/deferred_input.hpp"

namespace leangrad::detail {
namespace {

constexpr std::int64_t least_prefetched = std::int64_t{1} << 16;

// This much of a deferred input is computed at a time. It repays a launch, and stays in cache.
constexpr std::int64_t stretch_elements = std::int64_t{1} << 13;
static_assert(stretch_elements * sizeof(float) >= longest_block, "a stretch holds a whole tile");

// Loops read a skipped step as this, so that it does not multiply their forms.
alignas(CacheLine) constexpr std::array<std::byte, longest_block> zero_block = {};

bool is_dense(const Tile& tile) {
  return (tile.columns == 1 || tile.column_stride == 1) &&
         (tile.rows == 1 || tile.row_stride == tile.columns);
}

bool is_one_element(const Tile& tile) {
  return (tile.columns == 1 || tile.column_stride == 0) && (tile.rows == 1 || tile.row_stride == 0);
}

bool is_ordinary(const void* number, DType dtype) {
  return dtype == f64 ? std::isnormal(*static_cast<const double*>(number))
                      : std::isnormal(*static_cast<const float*>(number));
}

// Whether an input may be needed once an output is written. A copy only refers to its source.
bool may_read_after(const Code& code, std::size_t input, std::size_t output) {
  const auto slot = static_cast<std::int32_t>(input);
  bool is_written = false;
  for (const KernelCall& step : code.steps) {
    if ((is_written || step.opcode == Opcode::copy) && std::ranges::count(step.from, slot) > 0)
      return true;
    is_written = is_written || std::cmp_equal(step.output, output);
  }
  return std::ranges::count(code.conditions, slot) > 0;
}

class Task {
 public:
  Task(const Launch& launch, const Code& code, const TilePlan& plan,
       std::span<const Target> targets)
      : launch_(launch),
        code_(code),
        fused_(plan.fused),
        nest_(plan.nest),
        targets_(targets),
        kernels_(kernels_for(launch.dtype)),
        element_bytes_(static_cast<std::int64_t>(element_size(launch.dtype))),
        slots_(code.first_register() + code.registers, boost::container::default_init),
        cells_(code.first_register(), boost::container::default_init),
        tiles_(code.inputs + targets.size()),
        loaded_(code.inputs),
        holds_bytes_(code.inputs),
        is_held_back_(targets.size()),
        loops_(fused_ != nullptr ? fused_->runs.size() : 0),
        prefetcher_(tiles_.size()),
        scratch_(code.registers + tiles_.size(), plan.block_bytes) {
    for (std::size_t i = 0; i < code.first_register(); ++i) {
      if (i < code.inputs && launch.inputs[i].view != nullptr) continue;
      cells_[i] = number_in_slot(launch, code, i);
      slots_[i] = {&cells_[i], true};
    }
    if (plan.is_in_place) scratch_.reserve();
    for (std::size_t i = 0; targets.size() > 1 && i < targets.size(); ++i) {
      for (std::size_t input = 0; input < code.inputs && !targets[i].summed; ++input) {
        const View* view = launch.inputs[input].view;
        if (view != nullptr && view->data == targets[i].data && may_read_after(code, input, i))
          is_held_back_[i] = true;
      }
    }
    for (std::size_t i = 0; i < code.inputs + launch.outputs.size(); ++i) {
      tiles_[i].row_stride = nest_.strides(i)[nest_.depth() - 2];
      tiles_[i].column_stride = nest_.strides(i)[nest_.depth() - 1];
    }
  }

  void operator()(std::int64_t task) {
    begin_ = nest_.task_begin(task);
    end_ = nest_.task_begin(task + 1);
    visit(0);
  }

 private:
  void visit(int loop) {
    const bool is_split = loop == nest_.split_loop();
    const std::int64_t begin = is_split ? begin_ : 0;
    const std::int64_t end = is_split ? end_ : nest_.extents()[loop];
    const std::int64_t step = nest_.step(loop);
    std::int64_t position = 0;
    for (std::int64_t i = begin; i < end; i += step) {
      advance(loop, i - position);
      position = i;
      if (loop == nest_.depth() - 1) {
        run_tile(std::min(step, end - i));
      } else {
        rows_ = std::min(step, end - i);
        visit(loop + 1);
      }
    }
    advance(loop, -position);
  }

  void advance(int loop, std::int64_t count) {
    if (count == 0) return;
    for (std::size_t i = 0; i < code_.inputs + launch_.outputs.size(); ++i) {
      tiles_[i].offset += count * nest_.strides(i)[loop];
    }
  }

  void run_tile(std::int64_t columns) {
    for (Tile& tile : tiles_) {
      tile.rows = rows_;
      tile.columns = columns;
    }
    for (std::size_t i = 0; i < code_.inputs; ++i) {
      if (const View* view = launch_.inputs[i].view) load(i, *view);
    }
    const auto n = static_cast<std::size_t>(rows_ * columns);
    // The processor fetches ahead well enough for a single loop.
    if (launch_.numel >= least_prefetched && loops_.size() != 1) plan_prefetch(n);
    TakenArms taken(code_, kernels_, launch_.dtype, slots_.data(), n);
    fused_ != nullptr ? run_fused(taken, n) : interpret(code_.steps, taken, n);
    for (std::int32_t output = 0; output < std::ssize(targets_); ++output) {
      if (is_held_back_[output]) write(output, buffer_of(output));
    }
  }

  void run_fused(TakenArms& taken, std::size_t n) {
    for (std::size_t i = 0; i < fused_->runs.size(); ++i) {
      const StepRun& run = fused_->runs[i];
      const auto varies = [&](std::int32_t slot) { return !slots_[slot].uniform; };
      const bool is_worthwhile =
          run.is_fused() && !taken.skips(run.steps[0]) && std::ranges::any_of(run.reads, varies);
      if (!is_worthwhile || !try_loop(i, taken, n)) interpret(run.steps, taken, n);
    }
  }

  void interpret(std::span<const KernelCall> steps, TakenArms& taken, std::size_t n) {
    for (const KernelCall& step : steps) {
      if (taken.skips(step)) {
        slots_[step.to] = TakenArms::unused;
      } else if (step.output == KernelCall::no_output) {
        compute(step, n);
      } else {
        compute_output(step, n);
      }
    }
  }

  // It does not throw, since earlier tiles may have overwritten an input.
  bool try_loop(std::size_t position, const TakenArms& taken, std::size_t n) {
    const StepRun& run = fused_->runs[position];
    LoopOperands operands;
    LoopForm form = gather(run, operands);
    form.untaken = taken.untaken_of(run.conditions);
    KnownLoop& last = loops_[position];
    if (last.loop == nullptr || last.form != form) {
      last = {form, loop_of(*launch_.program, position, form)};
    }
    if (last.loop == nullptr) {
      for (std::size_t i = 0; i < code_.inputs; ++i) {
        if (holds_bytes_[i]) convert(i, *launch_.inputs[i].view);
      }
      return false;
    }

    SmallVector<std::int32_t, StepRun::most_steps> unwritten;
    for (std::size_t i = 0; i < run.steps.size(); ++i) {
      const KernelCall& step = run.steps[i];
      void*& block = operands.blocks[i];
      if (step.output != KernelCall::no_output && !form.summed[i]) {
        block = block_of_tile(step.output);
        if (block == nullptr) block = buffer_of(unwritten.emplace_back(step.output));
      } else if (run.kept[i]) {
        block = register_of(step);
      }
      if (run.kept[i]) slots_[step.to] = {block, false};
    }
    operands.ahead = prefetcher_.next(operands.reads[0]);
    (*last.loop)(operands, n);
    for (const std::int32_t output : unwritten) write(output, buffer_of(output));
    return true;
  }

  // Fills in the reads and the totals.
  LoopForm gather(const StepRun& run, LoopOperands& operands) const {
    LoopForm form{launch_.dtype};
    for (std::size_t i = 0; i < run.reads.size(); ++i) {
      const auto slot = static_cast<std::size_t>(run.reads[i]);
      const auto [data, uniform] = slots_[slot].data == TakenArms::unused.data
                                       ? Source{zero_block.data(), false}
                                       : slots_[slot];
      operands.reads[i] = data;
      if (uniform) form.uniform.set(i);
      if (uniform && run.factors[i]) form.has_ordinary_factors &= is_ordinary(data, form.dtype);
      if (slot < code_.inputs && holds_bytes_[slot]) form.bytes.set(i);
    }
    for (std::size_t i = 0; i < run.steps.size(); ++i) {
      if (run.steps[i].output == KernelCall::no_output) continue;
      operands.totals[i] = total_of_tile(run.steps[i].output);
      if (operands.totals[i] != nullptr) form.summed.set(i);
    }
    return form;
  }

  // Guesses that the next block of each dense operand follows this one.
  void plan_prefetch(std::size_t n) {
    prefetcher_.restart(n * element_size(launch_.dtype) / Pass::fetch_ratio);
    for (std::size_t i = 0; i < code_.inputs + launch_.outputs.size(); ++i) {
      const View* view = operand_view(launch_, i);
      const auto next = tiles_[i].offset + static_cast<std::int64_t>(n);
      if (view == nullptr || !view->contiguous || view->numel != launch_.numel ||
          next >= view->numel || DeferredInput::of(view) != nullptr) {
        continue;
      }
      prefetcher_.add(view->data + bytes_for(next, view->dtype),
                      bytes_for(static_cast<std::int64_t>(n), view->dtype));
    }
  }

  void load(std::size_t input, const View& view) {
    const Tile& tile = tiles_[input];
    const bool uniform = is_one_element(tile);
    if (const DeferredInput* deferred = DeferredInput::of(&view)) {
      slots_[input] = {computed_tile(input, *deferred), uniform};
    } else if (view.dtype == launch_.dtype && (uniform || is_dense(tile))) {
      slots_[input] = {view.data + tile.offset * element_bytes_, uniform};
    } else if (view.dtype == boolean && fused_ != nullptr && !fused_->is_read_by_kernel[input] &&
               is_dense(tile) && tile.rows * tile.columns % GeneratedLoop::most_lanes == 0) {
      slots_[input] = {view.data + tile.offset, false};
      holds_bytes_[input] = true;
    } else {
      convert(input, view);
    }
  }

  // The task visits it in order, in one run for each index of the loops outside the split one.
  [[gnu::noinline]] const std::byte* computed_tile(std::size_t input, const DeferredInput& from) {
    stretches_.resize(code_.inputs);
    auto& [elements, begin, end] = stretches_[input];
    const Tile& tile = tiles_[input];
    const std::int64_t n = tile.rows * tile.columns;
    if (tile.offset + n > end) {
      if (!elements.defined())
        elements = allocate(launch_.operation, stretch_elements, from.dtype, cpu());
      std::int64_t inner = 1;
      for (int loop = nest_.split_loop() + 1; loop < nest_.depth(); ++loop)
        inner *= nest_.extents()[loop];
      const std::int64_t period = inner * nest_.extents()[nest_.split_loop()];
      begin = tile.offset;
      end = std::min(begin + stretch_elements / n * n, begin - begin % period + end_ * inner);
      from.compute(launch_.operation, begin, end, *Access::view(elements));
    }
    return Access::view(elements)->data + (tile.offset - begin) * element_bytes_;
  }

  void convert(std::size_t input, const View& view) {
    Tile tile = tiles_[input];
    const bool uniform = is_one_element(tile);
    holds_bytes_[input] = false;
    if (uniform) tile.rows = tile.columns = 1;
    void* block = scratch_[code_.registers + input];
    slots_[input] = {block, uniform};

    // An input that is broadcast over the rows gives the same block again and again.
    Tile& last = loaded_[input];
    if (tile.offset == last.offset && tile.rows == last.rows && tile.columns == last.columns) {
      return;
    }
    kernels_.load[index(view.dtype)](view.data, tile, block);
    last = tile;
  }

  void compute(const KernelCall& step, std::size_t n) {
    const bool uniform = slots_[step.from[0]].uniform && slots_[step.from[1]].uniform &&
                         slots_[step.from[2]].uniform;
    void* to = register_of(step);
    call(kernels_.map, step, to, uniform ? 1 : n);
    slots_[step.to] = {to, uniform};
  }

  void compute_output(const KernelCall& step, std::size_t n) {
    if (void* total = total_of_tile(step.output)) return add_to_total(step, total, n);
    void* direct = block_of_tile(step.output);
    if (direct == nullptr && step.opcode == Opcode::copy && !slots_[step.from[0]].uniform) {
      slots_[step.to] = slots_[step.from[0]];
    } else {
      void* to = direct != nullptr ? direct : register_of(step);
      call(kernels_.map, step, to, n);
      slots_[step.to] = {to, false};
    }
    if (direct == nullptr) write(step.output, slots_[step.to].data);
  }

  // The one total that the whole tile adds to, or else null.
  void* total_of_tile(std::int32_t output) const {
    const Target& target = targets_[output];
    const Tile& tile = tiles_[code_.inputs + output];
    if (!target.summed || launch_.fold != Fold::sum || !is_one_element(tile)) return nullptr;
    return target.data + tile.offset * static_cast<std::int64_t>(sizeof(Cell));
  }

  // The output's own memory, if the tile lies in it as a block does, or else null. One that is
  // held back has a block of scratch.
  void* block_of_tile(std::int32_t output) {
    if (is_held_back_[output]) return buffer_of(output);
    const Target& target = targets_[output];
    const Tile& tile = tiles_[code_.inputs + output];
    if (target.summed || target.dtype != launch_.dtype || !is_dense(tile)) return nullptr;
    return target.data + tile.offset * element_bytes_;
  }

  void write(std::int32_t output, const void* block) {
    const Target& target = targets_[output];
    const auto kernel = target.summed ? kernels_.fold_into_totals[index(launch_.fold)]
                                      : kernels_.store[index(target.dtype)];
    kernel(block, tiles_[code_.inputs + output], target.data);
  }

  void add_to_total(const KernelCall& step, void* total, std::size_t n) {
    if (!step.is_read_later && kernels_.add_to_total[index(step.opcode)] != nullptr) {
      return call(kernels_.add_to_total, step, total, n);
    }
    compute(step, n);
    const Source& block = slots_[step.to];
    kernels_.add_to_total[index(Opcode::copy)](block, block, block,
                                               {total, n, prefetcher_.next(block.data)});
  }

  void call(const std::array<TypedKernels::Map, opcode_count>& table, const KernelCall& step,
            void* to, std::size_t n) {
    table[index(step.opcode)](slots_[step.from[0]], slots_[step.from[1]], slots_[step.from[2]],
                              {to, n, n > 1 ? prefetcher_.next(to) : to});
  }

  void* register_of(const KernelCall& step) { return scratch_[step.to - code_.first_register()]; }
  void* buffer_of(std::int32_t output) { return scratch_[code_.registers + code_.inputs + output]; }

  struct KnownLoop {
    LoopForm form;
    const GeneratedLoop* loop;
  };

  // The elements [begin, end) of a deferred input.
  struct Stretch {
    Tensor elements;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  const Launch& launch_;
  const Code& code_;
  const Runs* fused_;
  const LoopNest& nest_;
  std::span<const Target> targets_;
  const TypedKernels& kernels_;
  std::int64_t element_bytes_;

  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
  std::int64_t rows_ = 1;
  SmallVector<Source, 32> slots_;
  SmallVector<Cell, 24> cells_;
  SmallVector<Tile, 16> tiles_;
  SmallVector<Tile> loaded_;
  SmallVector<bool, 32> holds_bytes_;
  // An output that replaces an input is written last, if later steps need that.
  SmallVector<bool, 32> is_held_back_;
  SmallVector<KnownLoop, 32> loops_;
  std::vector<Stretch> stretches_;
  Prefetcher prefetcher_;
  ScratchBlocks scratch_;
};

}  // namespace

void run_task(const Launch& launch, const Code& code, const TilePlan& plan,
              std::span<const Target> targets, std::int64_t task) {
  Task(launch, code, plan, targets)(task);
}

void run_tasks_in_place(const Launch& launch, const Code& code, const TilePlan& plan) {
  const Target target{launch.outputs[0]->data, launch.outputs[0]->dtype, false};
  parallel_for_in_place(plan.nest.tasks(), [&] { return Task(launch, code, plan, {&target, 1}); });
}

}  // namespace leangrad::detail
