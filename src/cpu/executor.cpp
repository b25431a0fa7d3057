#include "cpu/executor.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "core/small_vector.hpp"
#include "core/storage.hpp"
#include "cpu/branches.hpp"
#include "cpu/cell.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/loop_nest.hpp"
#include "cpu/threads.hpp"
#include "cpu/totals.hpp"

namespace leangrad::detail {
namespace {

// Registers are staggered, so that a store to one does not seem to alias a load from the next.
constexpr std::size_t stagger_bytes = 64;
constexpr std::int64_t least_prefetched = std::int64_t{1} << 16;
constexpr std::size_t scratch_on_stack = std::size_t{40} << 10;

// Longer blocks spread the cost of a call, if they still fit the first-level cache together.
std::size_t block_bytes(const Launch& launch, const Code& code) {
  const auto is_array = [](const Argument& input) {
    return input.view != nullptr && input.view->numel > 1;
  };
  const auto arrays = static_cast<std::size_t>(std::ranges::count_if(launch.inputs, is_array));
  return code.registers + arrays <= 4 ? 8192 : 4096;
}

bool is_dense(const Tile& tile) {
  return (tile.columns == 1 || tile.column_stride == 1) &&
         (tile.rows == 1 || tile.row_stride == tile.columns);
}

bool is_one_element(const Tile& tile) {
  return (tile.columns == 1 || tile.column_stride == 0) && (tile.rows == 1 || tile.row_stride == 0);
}

// Shares out the memory of the next block among the passes over this one.
class Prefetcher {
 public:
  void restart(std::size_t bytes_per_pass) {
    share_ = bytes_per_pass;
    parts_.clear();
    taken_ = 0;
  }
  void add(const std::byte* start, std::size_t bytes) {
    for (std::size_t done = 0; done < bytes; done += share_) parts_.push_back(start + done);
  }
  const void* next(const void* otherwise) {
    return taken_ < parts_.size() ? parts_[taken_++] : otherwise;
  }

 private:
  SmallVector<const std::byte*, 24> parts_;
  std::size_t share_ = 0;
  std::size_t taken_ = 0;
};

// Where one task writes one output.
struct Target {
  std::byte* data;
  DType dtype;
  bool summed;
};

// One thread's share of a launch.
class Task {
 public:
  Task(const Launch& launch, const Code& code, const LoopNest& nest,
       std::span<const Target> targets)
      : launch_(launch),
        code_(code),
        nest_(nest),
        targets_(targets),
        kernels_(kernels_for(launch.dtype)),
        element_bytes_(static_cast<std::int64_t>(element_size(launch.dtype))),
        slots_(code.first_register() + code.registers, boost::container::default_init),
        cells_(code.first_register(), boost::container::default_init),
        tiles_(code.inputs + targets.size()),
        loaded_(code.inputs),
        register_lines_((block_bytes(launch, code) + stagger_bytes) / sizeof(CacheLine)) {
    for (std::size_t i = 0; i < code.first_register(); ++i) {
      if (i < code.inputs && launch.inputs[i].view != nullptr) continue;
      cells_[i] = number_in_slot(launch, code, i);
      slots_[i] = {&cells_[i], true};
    }
    if (const std::size_t needed = (code.registers + code.inputs) * register_lines_;
        needed > stack_.size()) {
      spilled_ = std::make_unique_for_overwrite<CacheLine[]>(needed);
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
    if (launch_.numel >= least_prefetched) plan_prefetch(n);
    TakenArms taken(code_, kernels_, launch_.dtype, slots_.data(), n);
    for (const KernelCall& step : code_.steps) {
      if (taken.skips(step)) {
        slots_[step.to] = TakenArms::unused;
      } else if (step.output == KernelCall::no_output) {
        compute(step, n);
      } else {
        compute_output(step, n);
      }
    }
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
    if (uniform) tile.rows = tile.columns = 1;
    void* block = scratch(code_.registers + input);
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
    const Target& target = targets_[step.output];
    const Tile& tile = tiles_[code_.inputs + step.output];
    if (target.summed && launch_.fold == Fold::sum && is_one_element(tile)) {
      return add_to_total(step, target, tile, n);
    }

    if (!target.summed && target.dtype == launch_.dtype && is_dense(tile)) {
      void* to = target.data + tile.offset * element_bytes_;
      call(kernels_.map, step, to, n);
      slots_[step.to] = {to, false};
      return;
    }
    if (step.opcode == Opcode::copy && !slots_[step.from[0]].uniform) {
      slots_[step.to] = slots_[step.from[0]];
    } else {
      call(kernels_.map, step, register_of(step), n);
      slots_[step.to] = {register_of(step), false};
    }
    const auto write = target.summed ? kernels_.fold_into_totals[index(launch_.fold)]
                                     : kernels_.store[index(target.dtype)];
    write(slots_[step.to].data, tile, target.data);
  }

  void add_to_total(const KernelCall& step, const Target& target, const Tile& tile, std::size_t n) {
    void* total = target.data + tile.offset * static_cast<std::int64_t>(sizeof(Cell));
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

  void* register_of(const KernelCall& step) { return scratch(step.to - code_.first_register()); }

  void* scratch(std::size_t i) {
    const bool fits = (i + 1) * register_lines_ <= stack_.size();
    return (fits ? stack_.data() : spilled_.get()) + i * register_lines_;
  }

  const Launch& launch_;
  const Code& code_;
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
  Prefetcher prefetcher_;
  std::size_t register_lines_;
  std::unique_ptr<CacheLine[]> spilled_;
  std::array<CacheLine, scratch_on_stack / sizeof(CacheLine)> stack_;
};

}  // namespace

bool execute_in_tiles(const Launch& launch, const Code& code) {
  const LoopNest nest(
      launch, static_cast<std::int64_t>(block_bytes(launch, code) / element_size(launch.dtype)));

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
    Task(launch, code, nest, span_of(targets)).run(task);
  });

  for (const std::optional<Totals>& sums : totals) {
    if (sums) sums->finish();
  }
  return !failures.defined() || *data_of<double>(failures) == 0;
}

}  // namespace leangrad::detail
