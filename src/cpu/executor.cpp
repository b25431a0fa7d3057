#include "cpu/executor.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "core/small_vector.hpp"
#include "core/storage.hpp"
#include "cpu/code.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/loop_nest.hpp"
#include "cpu/threads.hpp"
#include "cpu/totals.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t block_bytes = 4096;
// Registers are staggered, so that a store to one does not seem to alias a load from the next.
constexpr std::size_t register_bytes = block_bytes + 64;
constexpr std::size_t registers_on_stack = 12;

template <class Enum>
constexpr std::size_t index(Enum value) {
  return static_cast<std::size_t>(value);
}

struct alignas(64) Register {
  std::array<std::byte, register_bytes> bytes;
};

// One element in the computed type.
union Cell {
  std::int64_t integer;
  float single;
  double real;
};

Cell cell_of(const Scalar& number, DType dtype) {
  if (dtype == f64) return {.real = number.real()};
  if (dtype == f32) return {.single = static_cast<float>(number.real())};
  return {.integer = number.dtype == f64 ? static_cast<std::int64_t>(number.real()) : number.bits};
}

bool is_dense(const Tile& tile) {
  return (tile.columns == 1 || tile.column_stride == 1) &&
         (tile.rows == 1 || tile.row_stride == tile.columns);
}

bool is_one_element(const Tile& tile) {
  return (tile.columns == 1 || tile.column_stride == 0) && (tile.rows == 1 || tile.row_stride == 0);
}

// The short path: a small launch whose operands need no layout or conversion.
bool try_short_path(const Launch& launch, const Code& code, const TypedKernels& kernels) {
  constexpr std::size_t most_slots = 16;
  constexpr std::int64_t most_elements = 64;
  if (code.first_register() + code.registers > most_slots || launch.numel > most_elements) {
    return false;
  }
  const auto is_plain = [&](const View* view) {
    return view->dtype == launch.dtype && view->contiguous && view->numel == launch.numel;
  };
  if (!std::ranges::all_of(launch.outputs, is_plain)) return false;

  std::array<Source, most_slots> slots;
  std::array<Cell, most_slots> cells;
  for (std::size_t i = 0; i < code.first_register(); ++i) {
    const View* view = i < code.inputs ? launch.inputs[i].view : nullptr;
    if (view == nullptr) {
      cells[i] =
          cell_of(i < code.inputs ? launch.inputs[i].number : code.constants[i - code.inputs],
                  launch.dtype);
      slots[i] = {&cells[i], true};
    } else if (is_plain(view) || (view->numel == 1 && view->dtype == launch.dtype)) {
      slots[i] = {view->data, view->numel == 1};
    } else {
      return false;
    }
  }

  alignas(64) std::array<std::array<Cell, most_elements>, most_slots> registers;
  for (const Step& step : code.steps) {
    void* to = registers[step.to].data();
    if (step.output != Step::no_output) to = launch.outputs[step.output]->data;
    kernels.map[index(step.opcode)](slots[step.from[0]], slots[step.from[1]], slots[step.from[2]],
                                    to, static_cast<std::size_t>(launch.numel));
    slots[step.to] = {to, false};
  }
  return true;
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
        loaded_(code.inputs) {
    for (std::size_t i = 0; i < code.first_register(); ++i) {
      const bool is_input = i < code.inputs;
      if (is_input && launch.inputs[i].view != nullptr) continue;
      cells_[i] = cell_of(is_input ? launch.inputs[i].number : code.constants[i - code.inputs],
                          launch.dtype);
      slots_[i] = {&cells_[i], true};
    }
    if (const std::size_t needed = code.registers + code.inputs; needed > registers_on_stack) {
      spilled_ = std::make_unique_for_overwrite<Register[]>(needed - registers_on_stack);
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
    for (const Step& step : code_.steps) {
      if (step.output == Step::no_output) {
        compute(step, n);
      } else {
        compute_output(step, n);
      }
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
    if (tile.offset == last.offset && tile.rows == last.rows && tile.columns == last.columns)
      return;
    kernels_.load[index(view.dtype)](view.data, tile, block);
    last = tile;
  }

  void compute(const Step& step, std::size_t n) {
    const bool uniform = slots_[step.from[0]].uniform && slots_[step.from[1]].uniform &&
                         slots_[step.from[2]].uniform;
    void* to = register_of(step);
    call(kernels_.map, step, to, uniform ? 1 : n);
    slots_[step.to] = {to, uniform};
  }

  void compute_output(const Step& step, std::size_t n) {
    const Target& target = targets_[step.output];
    const Tile& tile = tiles_[code_.inputs + step.output];
    if (target.summed && is_one_element(tile)) return add_to_total(step, target, tile, n);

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
    const auto write = target.summed ? kernels_.add_to_totals : kernels_.store[index(target.dtype)];
    write(slots_[step.to].data, tile, target.data);
  }

  void add_to_total(const Step& step, const Target& target, const Tile& tile, std::size_t n) {
    void* total = target.data + tile.offset * static_cast<std::int64_t>(sizeof(Cell));
    if (!step.is_read_later && kernels_.add_to_total[index(step.opcode)] != nullptr) {
      return call(kernels_.add_to_total, step, total, n);
    }
    compute(step, n);
    const Source& block = slots_[step.to];
    kernels_.add_to_total[index(Opcode::copy)](block, block, block, total, n);
  }

  void call(const std::array<TypedKernels::Map, opcode_count>& table, const Step& step, void* to,
            std::size_t n) const {
    table[index(step.opcode)](slots_[step.from[0]], slots_[step.from[1]], slots_[step.from[2]], to,
                              n);
  }

  void* register_of(const Step& step) { return scratch(step.to - code_.first_register()); }

  void* scratch(std::size_t i) {
    return i < registers_on_stack ? &registers_[i] : &spilled_[i - registers_on_stack];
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
  std::unique_ptr<Register[]> spilled_;
  std::array<Register, registers_on_stack> registers_;
};

// Kept apart so that the short path does not pay for its stack frame.
[[gnu::noinline]] bool execute_in_tiles(const Launch& launch, const Code& code) {
  const LoopNest nest(launch, static_cast<std::int64_t>(block_bytes / element_size(launch.dtype)));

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
      totals[i].emplace(launch.operation, output, launch.dtype, shared ? nest.tasks() : 1);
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

}  // namespace

bool execute(const Launch& launch) {
  const Code& code = code_of(*launch.program);
  if (launch.program->graph().checks.empty() &&
      try_short_path(launch, code, kernels_for(launch.dtype))) {
    return true;
  }
  return execute_in_tiles(launch, code);
}

}  // namespace leangrad::detail
