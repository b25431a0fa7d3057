#include "cpu/executor.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>

#include "core/small_vector.hpp"
#include "core/storage.hpp"
#include "cpu/blocks.hpp"
#include "cpu/branches.hpp"
#include "cpu/cell.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/generated_loop.hpp"
#include "cpu/loop_nest.hpp"
#include "cpu/threads.hpp"
#include "cpu/totals.hpp"

namespace leangrad::detail {
namespace {

// Under this many elements, a program is not worth the time to generate its loops.
constexpr std::int64_t least_fused = 512;
constexpr std::int64_t least_prefetched = std::int64_t{1} << 16;

// Longer blocks spread the cost of a call, if they still fit the first-level cache together.
std::size_t block_bytes(const Launch& launch, const Code& code, const Runs* fused) {
  const auto is_array = [](const Argument& input) {
    return input.view != nullptr && input.view->numel > 1;
  };
  const auto arrays = static_cast<std::size_t>(std::ranges::count_if(launch.inputs, is_array));
  const auto stored = static_cast<std::size_t>(
      std::ranges::count_if(launch.outputs, [](const View* output) { return output->numel > 1; }));
  if (fused != nullptr && fused->runs.size() == 1 && arrays + stored <= 2) return 16384;
  return code.registers + arrays <= 4 ? 8192 : 4096;
}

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

// Where one task writes one output.
struct Target {
  std::byte* data;
  DType dtype;
  bool summed;
};

// One thread's share of a launch.
class Task {
 public:
  Task(const Launch& launch, const Code& code, const Runs* fused, const LoopNest& nest,
       std::span<const Target> targets)
      : launch_(launch),
        code_(code),
        fused_(fused),
        nest_(nest),
        targets_(targets),
        kernels_(kernels_for(launch.dtype)),
        element_bytes_(static_cast<std::int64_t>(element_size(launch.dtype))),
        slots_(code.first_register() + code.registers, boost::container::default_init),
        cells_(code.first_register(), boost::container::default_init),
        tiles_(code.inputs + targets.size()),
        loaded_(code.inputs),
        holds_bytes_(code.inputs),
        loops_(fused != nullptr ? fused->runs.size() : 0),
        scratch_(code.registers + tiles_.size(), block_bytes(launch, code, fused)) {
    for (std::size_t i = 0; i < code.first_register(); ++i) {
      if (i < code.inputs && launch.inputs[i].view != nullptr) continue;
      cells_[i] = number_in_slot(launch, code, i);
      slots_[i] = {&cells_[i], true};
    }
    for (std::size_t i = 0; i < code.inputs + launch.outputs.size(); ++i) {
      tiles_[i].row_stride = nest.strides(i)[nest.depth() - 2];
      tiles_[i].column_stride = nest.strides(i)[nest.depth() - 1];
    }
  }

  void run(std::int64_t task) {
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
    if (fused_ == nullptr) return interpret(code_.steps, taken, n);
    for (std::size_t i = 0; i < fused_->runs.size(); ++i) {
      const Run& run = fused_->runs[i];
      const auto varies = [&](std::int32_t slot) { return !slots_[slot].uniform; };
      if (run.is_fused() && !taken.skips(run.steps[0]) && std::ranges::any_of(run.reads, varies)) {
        run_loop(i, n);
      } else {
        interpret(run.steps, taken, n);
      }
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

  void run_loop(std::size_t position, std::size_t n) {
    const Run& run = fused_->runs[position];
    LoopForm form{launch_.dtype};
    LoopOperands operands;
    for (std::size_t i = 0; i < run.reads.size(); ++i) {
      const auto slot = static_cast<std::size_t>(run.reads[i]);
      operands.reads[i] = slots_[slot].data;
      if (slots_[slot].uniform) form.uniform.set(i);
      if (slots_[slot].uniform && run.factors[i] && !is_ordinary(slots_[slot].data, form.dtype))
        form.has_ordinary_factors = false;
      if (slot < code_.inputs && holds_bytes_[slot]) form.bytes.set(i);
    }
    SmallVector<std::int32_t, Run::most_steps> staged;
    for (std::size_t i = 0; i < run.steps.size(); ++i) {
      const KernelCall& step = run.steps[i];
      if (step.output == KernelCall::no_output) {
        if (!run.kept[i]) continue;
        operands.blocks[i] = register_of(step);
      } else if ((operands.totals[i] = total_of_tile(step.output)) != nullptr) {
        form.summed.set(i);
        if (run.kept[i]) operands.blocks[i] = register_of(step);
      } else if ((operands.blocks[i] = block_of_tile(step.output)) == nullptr) {
        operands.blocks[i] = stage_of(staged.emplace_back(step.output));
      }
      if (run.kept[i]) slots_[step.to] = {operands.blocks[i], false};
    }

    KnownLoop& last = loops_[position];
    if (last.loop == nullptr || last.form != form) {
      last = {form, &loop_of(*launch_.program, position, form)};
    }
    operands.ahead = prefetcher_.next(operands.reads[0]);
    (*last.loop)(operands, n);
    for (const std::int32_t output : staged) write(output, stage_of(output));
  }

  // Guesses that the next block of each dense operand follows this one.
  void plan_prefetch(std::size_t n) {
    prefetcher_.restart(n * element_size(launch_.dtype) / Pass::fetch_ratio);
    for (std::size_t i = 0; i < code_.inputs + launch_.outputs.size(); ++i) {
      const View* view = operand_view(launch_, i);
      const auto next = tiles_[i].offset + static_cast<std::int64_t>(n);
      if (view == nullptr || !view->contiguous || view->numel != launch_.numel ||
          next >= view->numel) {
        continue;
      }
      prefetcher_.add(view->data + bytes_for(next, view->dtype),
                      bytes_for(static_cast<std::int64_t>(n), view->dtype));
    }
  }

  void load(std::size_t input, const View& view) {
    Tile tile = tiles_[input];
    const bool uniform = is_one_element(tile);
    if (view.dtype == launch_.dtype && (uniform || is_dense(tile))) {
      slots_[input] = {view.data + tile.offset * element_bytes_, uniform};
      return;
    }
    holds_bytes_[input] = fused_ != nullptr && !fused_->is_read_by_kernel[input] &&
                          view.dtype == boolean && is_dense(tile) &&
                          tile.rows * tile.columns % GeneratedLoop::most_lanes == 0;
    if (holds_bytes_[input]) {
      slots_[input] = {view.data + tile.offset, false};
      return;
    }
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
    void* in_place = block_of_tile(step.output);
    if (in_place == nullptr && step.opcode == Opcode::copy && !slots_[step.from[0]].uniform) {
      slots_[step.to] = slots_[step.from[0]];
    } else {
      void* to = in_place != nullptr ? in_place : register_of(step);
      call(kernels_.map, step, to, n);
      slots_[step.to] = {to, false};
    }
    if (in_place == nullptr) write(step.output, slots_[step.to].data);
  }

  // The one total that the whole tile adds to, or else null.
  void* total_of_tile(std::int32_t output) const {
    const Target& target = targets_[output];
    const Tile& tile = tiles_[code_.inputs + output];
    if (!target.summed || launch_.fold != Fold::sum || !is_one_element(tile)) return nullptr;
    return target.data + tile.offset * static_cast<std::int64_t>(sizeof(Cell));
  }

  // The output's own memory, if the tile lies in it as a block does, or else null.
  void* block_of_tile(std::int32_t output) const {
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
  void* stage_of(std::int32_t output) { return scratch_[code_.registers + code_.inputs + output]; }

  struct KnownLoop {
    LoopForm form;
    const GeneratedLoop* loop;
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
  SmallVector<KnownLoop, 32> loops_;
  Prefetcher prefetcher_;
  ScratchBlocks scratch_;
};

}  // namespace

bool execute_in_tiles(const Launch& launch, const Code& plain) {
  const bool fuses = launch.numel >= least_fused && launch.dtype != i64 && plain.steps.size() > 1 &&
                     GeneratedLoop::is_available();
  const Runs* fused = fuses ? &runs_of(*launch.program) : nullptr;
  const Code& code = fuses ? fused->code : plain;
  const LoopNest nest(launch, static_cast<std::int64_t>(block_bytes(launch, code, fused) /
                                                        element_size(launch.dtype)));

  SmallVector<const View*> outputs(launch.outputs.begin(), launch.outputs.end());
  Tensor failures;
  if (!launch.program->graph().checks.empty()) {
    failures = allocate(launch.operation, {}, f64);
    outputs.push_back(Access::view(failures));
  }

  SmallVector<std::optional<Totals>> totals(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const View& output = *outputs[i];
    const bool counts_failures = i == launch.outputs.size();
    if (counts_failures || output.numel < launch.numel) {
      const bool shared = counts_failures || nest.strides(code.inputs + i)[nest.split_loop()] == 0;
      totals[i].emplace(launch, output, shared ? nest.tasks() : 1);
    } else if (output.dtype == packed_bits) {
      std::memset(output.data, 0, bytes_for(output.numel, packed_bits));
    }
  }

  parallel_for(nest.tasks(), [&](std::int64_t task) {
    SmallVector<Target> targets;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      void* data = totals[i] ? totals[i]->for_task(task) : outputs[i]->data;
      targets.push_back({static_cast<std::byte*>(data), outputs[i]->dtype, totals[i].has_value()});
    }
    Task(launch, code, fused, nest, span_of(targets)).run(task);
  });

  for (const std::optional<Totals>& sums : totals) {
    if (sums) sums->finish();
  }
  return !failures.defined() || *data_of<double>(failures) == 0;
}

}  // namespace leangrad::detail
