#include "cpu/regions/kernel_writer.hpp"

#include <algorithm>
#include <map>

#include "core/memory/storage.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/regions/indexed_bundle.hpp"
#include "cpu/regions/nest.hpp"
#include "cpu/regions/pack_evaluator.hpp"
#include "cpu/regions/running_total.hpp"
#include "cpu/threads.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad::detail {
namespace {

// No allocator counts a function's room, so it stays small.
constexpr std::size_t most_room_bytes = 4096;

// Beyond these, a launch of its own repays its start: it calls a kernel once for a whole block, and
// with AVX-512 its vectors are twice as wide, which a flat kernel gains from.
constexpr std::int64_t most_called_elements = 512;
constexpr std::int64_t most_narrow_elements = 8192;

// So does one with exponentials or logarithms, from this much work on rows of this length.
constexpr std::int64_t most_narrow_work = 200'000;
constexpr std::int64_t least_wide_row = 256;

const Code& code_of_step(const RegionStep& kernel) { return code_of(kernel.program->expanded(0)); }

std::int64_t indexed_among(const std::vector<RegionArray>& arrays) {
  return std::ranges::count_if(arrays, [](const RegionArray& x) { return x.access.has_value(); });
}

std::int64_t work_for_each_pack(const RegionStep& kernel) {
  constexpr std::int64_t of_access = 16;
  const Code& code = code_of_step(kernel);
  return instructions_for(code.steps) + static_cast<std::int64_t>(code.inputs) +
         of_access * (indexed_among(kernel.reads) + indexed_among(kernel.writes));
}

Nest nest_of(const RegionStep& kernel) { return {kernel, work_for_each_pack(kernel)}; }

const RegionArray& operand_of(const RegionStep& kernel, std::size_t i) {
  return i < kernel.reads.size() ? kernel.reads[i] : kernel.writes[i - kernel.reads.size()];
}

// Totals that the loops come back to must wait in memory, with all their digits.
std::size_t room_for_totals(const RegionStep& kernel, const Nest& nest, std::size_t operand) {
  const DType dtype = RunningTotal::dtype_for(kernel.fold, kernel.dtype);
  const bool needs_room = nest.revisits(operand) && operand_of(kernel, operand).dtype != dtype;
  return needs_room ? bytes_for(nest.distinct(operand), f64) : 0;
}

class KernelWriter final : PackOperands {
 public:
  KernelWriter(const RegionStep& kernel, BodyBuilder& build, RegionMemory& memory)
      : kernel_(kernel),
        code_(code_of_step(kernel)),
        nest_(nest_of(kernel)),
        build_(build),
        memory_(memory),
        targets_(kernel.writes),
        totals_(targets_.size()) {}

  std::size_t run() && {
    const std::size_t room = start_totals_in_memory();
    const InDType computed(build_, kernel_.dtype);
    const bool has_loops = nest_.tile != nest_.extents;
    std::vector<int> depths;
    for (const RegionArray& target : targets_)
      depths.push_back(memory_.changing_depth(target.buffer));
    for (const RegionArray& target : targets_) {
      memory_.set_changing_depth(target.buffer, BodyBuilder::innermost);
      if (has_loops) memory_.forget(target.buffer);
    }
    Origin origin;
    for (std::size_t i = 0; i < nest_.strides.size(); ++i)
      origin.push_back(memory_.start_of(array(i)));
    visit(0, origin, nest_.tile);

    for (std::size_t i = 0; i < targets_.size(); ++i) {
      memory_.set_changing_depth(targets_[i].buffer, depths[i]);
      if (has_loops) memory_.forget(targets_[i].buffer);
    }
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (targets_[i].base != kernel_.writes[i].base) copy(i, targets_[i], kernel_.writes[i]);
    }
    return room;
  }

 private:
  using Origin = std::vector<ArrayElement>;  // Of each operand.

  std::size_t operand_for(std::size_t output) const { return kernel_.reads.size() + output; }

  const RegionArray& array(std::size_t operand) const {
    const std::size_t reads = kernel_.reads.size();
    return operand < reads ? kernel_.reads[operand] : targets_[operand - reads];
  }

  std::int64_t lane_stride(std::size_t operand) const {
    return nest_.strides[operand][nest_.lane_axis];
  }

  std::size_t start_totals_in_memory() {
    std::size_t room = call_room_bytes;
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (!nest_.revisits(operand_for(i))) continue;
      if (const std::size_t bytes = room_for_totals(kernel_, nest_, operand_for(i)); bytes > 0) {
        targets_[i] = {.buffer = ~i,
                       .base = Place::in_room,
                       .base_bytes = static_cast<std::int64_t>(std::exchange(room, room + bytes))};
        memory_.set_changing_depth(~i, build_.depth());
      }
      copy(i, {.number = identity_of<double>(kernel_.fold)}, targets_[i]);
    }
    return room;
  }

  // Totals have no gaps, so their shape does not matter.
  void copy(std::size_t output, RegionArray from, RegionArray to) {
    const Shape all = nest_.distinct(operand_for(output));
    from.shape = to.shape = all;
    from.strides = to.strides = 1;
    const RegionStep step{&identity_program(), nullptr, f64, all, Fold::sum, {from}, {to}};
    write_kernel(step, build_, memory_);
  }

  void visit(int axis, const Origin& origin, Shape tile) {
    const auto starts_here = [&](std::size_t output) {
      return nest_.is_total(operand_for(output)) && nest_.fixed_from(operand_for(output)) == axis;
    };
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (starts_here(i)) totals_[i].emplace(build_, kernel_.fold, lane_stride(operand_for(i)));
    }
    axis == nest_.rank() ? write_tile(origin, tile) : visit_along(axis, origin, tile);
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (!starts_here(i)) continue;
      std::move(*totals_[i])
          .store(memory_, targets_[i], origin[operand_for(i)].cursor,
                 nest_.revisits(operand_for(i)));
    }
  }

  void visit_along(int axis, Origin origin, Shape& tile) {
    const std::int64_t tiles = nest_.extents[axis] / tile[axis];
    if (tiles == 1) {
      visit(axis + 1, origin, tile);
    } else {
      visit(axis + 1, moving(origin, axis, build_.open_loop(tiles)), tile);
      build_.close_block();
    }
    for (std::size_t i = 0; i < origin.size(); ++i)
      origin[i].offset += tiles * tile[axis] * nest_.strides[i][axis];
    tile[axis] = nest_.extents[axis] % tile[axis];
    if (tile[axis] > 0) visit(axis + 1, origin, tile);
  }

  // Operands that move alike from one base share a cursor.
  Origin moving(Origin origin, int axis, int loop) {
    std::map<std::pair<int, std::int64_t>, int> cursors;
    for (std::size_t i = 0; i < origin.size(); ++i) {
      const std::int64_t bytes =
          bytes_of_offset(nest_.tile[axis] * nest_.strides[i][axis], array(i).dtype);
      if (bytes == 0) continue;
      const auto [known, is_new] = cursors.try_emplace({origin[i].cursor, bytes});
      if (is_new) known->second = build_.add_cursor({origin[i].cursor, loop, bytes});
      origin[i].cursor = known->second;
    }
    for (const RegionArray& target : targets_) memory_.forget(target.buffer);
    return origin;
  }

  void write_tile(const Origin& origin, const Shape& tile) {
    Shape packs = tile;
    packs[nest_.lane_axis] = divide_up(tile[nest_.lane_axis], nest_.lanes);
    for (std::int64_t i = 0, count = numel_of(packs); i < count; ++i) {
      Shape index = index_of(i, packs);
      const std::int64_t first_lane = index[nest_.lane_axis] *= nest_.lanes;
      counts_.push_back(static_cast<int>(
          std::min<std::int64_t>(nest_.lanes, tile[nest_.lane_axis] - first_lane)));
      Origin& pack = packs_.emplace_back(origin);
      for (std::size_t k = 0; k < pack.size(); ++k) {
        for (int axis = 0; axis < nest_.rank(); ++axis)
          pack[k].offset += index[axis] * nest_.strides[k][axis];
      }
      // One pack too many is better in this bundle than alone in the next.
      if (const std::int64_t left = count - 1 - i;
          left > 0 && (packs_.size() < bundle_size || left == 1))
        continue;
      evaluate_packs(kernel_, code_, span_of(counts_), build_, *this);
      packs_.clear();
      counts_.clear();
    }
  }

  IndexedBundle indexed(std::size_t operand) {
    const std::size_t indices = array(operand).access->indices;
    IndexedBundle bundle(array(operand), array(indices), build_, memory_);
    for (std::size_t i = 0; i < packs_.size(); ++i) {
      bundle.add_pack({packs_[i][operand], lane_stride(operand)},
                      {packs_[i][indices], lane_stride(indices)}, counts_[i]);
    }
    return bundle;
  }

  Bundle read(std::size_t input) override {
    if (array(input).access) return indexed(input).gather();
    Bundle values;
    for (std::size_t i = 0; i < packs_.size(); ++i) {
      const Lanes lanes =
          memory_.read(array(input), packs_[i][input], lane_stride(input), counts_[i]);
      values.push_back(packed(build_, span_of(lanes)));
    }
    return values;
  }

  Bundle look_up(std::size_t input, const Bundle& positions, std::int32_t last) override {
    const int limit = build_.bits(static_cast<std::uint64_t>(last) * 0x1'0000'0001);
    Bundle values;
    for (std::size_t i = 0; i < packs_.size(); ++i) {
      const bool varies = build_[positions[i]].is_vector() && counts_[i] > 1;
      const MachineOp op{
          .kind = MachineOp::Kind::lookup,
          .dtype = kernel_.dtype,
          .lanes = varies ? static_cast<std::uint8_t>(counts_[i]) : MachineOp::uniform,
          .operands = {positions[i], limit, MachineOp::none}};
      values.push_back(memory_.read_by(op, array(input), packs_[0][input]));
    }
    return values;
  }

  void write(std::size_t output, const Bundle& values) override {
    const std::size_t operand = operand_for(output);
    if (array(operand).access) return indexed(operand).scatter_add(values);
    for (std::size_t i = 0; i < packs_.size(); ++i) {
      const Lanes lanes = lanes_of(build_, values[i], counts_[i]);
      if (totals_[output]) {
        totals_[output]->note(packs_[i][operand].offset, span_of(lanes));
      } else {
        memory_.write(array(operand), packs_[i][operand], lane_stride(operand), span_of(lanes));
      }
    }
    if (totals_[output]) totals_[output]->add_noted();
  }

  const RegionStep& kernel_;
  const Code& code_;
  const Nest nest_;
  BodyBuilder& build_;
  RegionMemory& memory_;
  std::vector<RegionArray> targets_;  // The writes, or the room that their totals wait in.
  std::vector<std::optional<RunningTotal>> totals_;

  // The bundle that is being written.
  std::vector<Origin> packs_;
  SmallVector<int> counts_;
};

// Whether a kernel is called for something that differs from one element to the next.
bool calls_for_each(const Code& code, const Nest& nest) {
  std::vector<bool> varies(code.first_register() + code.registers);
  for (std::size_t i = 0; i < code.inputs; ++i) varies[i] = nest.distinct(i) > 1;
  return std::ranges::any_of(code.steps, [&](const KernelCall& step) {
    varies[step.to] = varies[step.from[0]] || varies[step.from[1]] || varies[step.from[2]];
    return varies[step.to] && step.opcode != Opcode::lookup && !is_generated(step.opcode);
  });
}

// A launch reads flags and strided elements in passes of their own, which would cost it the gain.
bool has_long_formulas(const RegionStep& kernel, const Nest& nest) {
  const Code& code = code_of_step(kernel);
  for (std::size_t i = 0; i < nest.strides.size(); ++i) {
    const std::int64_t stride = nest.strides[i][nest.lane_axis];
    if (stride != 0 &&
        (stride != 1 || (!nest.repeats(i) && operand_of(kernel, i).dtype != kernel.dtype)))
      return false;
  }
  return !code.has_lookup && nest.extents[nest.lane_axis] >= least_wide_row &&
         numel_of(nest.extents) * work_for_each_pack(kernel) > most_narrow_work &&
         std::ranges::any_of(code.steps, is_elementary, &KernelCall::opcode);
}

bool is_better_alone(const RegionStep& kernel, const Nest& nest, bool has_threads) {
  const Code& code = code_of_step(kernel);
  const std::int64_t count = numel_of(nest.extents);
  const bool gathers = indexed_among(kernel.reads) > 0;
  // A launch takes twice as long over lookups, and eight times over those of whole rows. So it
  // needs more tasks to gain from threads.
  const std::int64_t least_tasks = gathers && nest.has_indexed_rows() ? 32
                                   : gathers || code.has_lookup       ? 8
                                                                      : 2;
  if (has_threads && count >= least_tasks * least_elements_per_task) return true;
  if (count > most_called_elements && calls_for_each(code, nest)) return true;
  if (gathers || indexed_among(kernel.writes) > 0 || instruction_set() != "avx512") return false;
  return (count > most_narrow_elements && nest.rank() == 1) || has_long_formulas(kernel, nest);
}

bool writes_only_counts_as_integers(const RegionStep& kernel) {
  const Graph& graph = kernel.program->expanded(0).graph();
  for (std::size_t i = 0; i < kernel.writes.size(); ++i) {
    const auto output = static_cast<std::size_t>(graph.outputs[i]);
    const bool is_flag = output < kernel.reads.size()
                             ? unpacked(kernel.reads[output].dtype) == boolean
                             : graph.code[output].function->is_predicate();
    if (kernel.writes[i].dtype == i64 && !is_flag) return false;
  }
  return true;
}

// A cursor cannot move by a part of a byte.
bool moves_by_bytes(const Nest& nest, std::size_t operand) {
  for (int axis = 0; axis < nest.rank(); ++axis) {
    if (nest.is_divided(axis) && nest.tile[axis] * nest.strides[operand][axis] % 8 != 0)
      return false;
  }
  return true;
}

}  // namespace

std::optional<std::int64_t> code_for_kernel(const RegionStep& kernel, bool has_threads) {
  const std::int64_t work = work_for_each_pack(kernel);
  if (!writes_only_counts_as_integers(kernel)) return std::nullopt;
  if (numel_of(kernel.space) == 1) return work;
  const Nest nest = nest_of(kernel);
  std::size_t room = 0;
  for (std::size_t i = 0; i < nest.strides.size(); ++i) {
    if (operand_of(kernel, i).dtype == packed_bits && !moves_by_bytes(nest, i)) return std::nullopt;
    if (i >= kernel.reads.size()) room += room_for_totals(kernel, nest, i);
  }
  if (room > most_room_bytes || is_better_alone(kernel, nest, has_threads)) return std::nullopt;
  return nest.written_packs() * work;
}

std::size_t write_kernel(const RegionStep& kernel, BodyBuilder& build, RegionMemory& memory) {
  return KernelWriter(kernel, build, memory).run();
}

}  // namespace leangrad::detail
