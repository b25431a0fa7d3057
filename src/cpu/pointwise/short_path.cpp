#include "cpu/pointwise/short_path.hpp"

#include <array>

#include "cpu/dispatch.hpp"
#include "cpu/pointwise/branches.hpp"
#include "cpu/pointwise/cell.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_slots = 768;
constexpr std::int64_t most_elements = 512;
static_assert(most_elements * sizeof(Cell) < least_overwritten_bytes);
constexpr std::size_t cells_in_line = 8;
constexpr std::size_t scratch_cells = 8 * (most_elements + cells_in_line);

bool is_plain(const View& view, const Launch& launch) {
  return view.dtype == launch.dtype &&
         (view.numel == 1 || (view.contiguous && view.numel == launch.numel));
}

void store_total(const Cell& total, const View& output) {
  if (output.dtype == i64) *reinterpret_cast<std::int64_t*>(output.data) = total.integer;
  if (output.dtype == f32) *reinterpret_cast<float*>(output.data) = static_cast<float>(total.real);
  if (output.dtype == f64) *reinterpret_cast<double*>(output.data) = total.real;
}

}  // namespace

Verdict try_short_path(const Launch& launch, const Code& code) {
  const auto n = static_cast<std::size_t>(launch.numel);
  const std::size_t register_cells = (n / cells_in_line + 1) * cells_in_line;
  if (launch.numel > most_elements || launch.fold != Fold::sum ||
      code.registers * register_cells > scratch_cells ||
      code.first_register() + code.registers > most_slots) {
    return Verdict::not_run;
  }
  for (const View* output : launch.outputs) {
    if (!is_plain(*output, launch)) return Verdict::not_run;
  }
  std::array<Source, most_slots> slots;
  std::array<Cell, most_slots> cells;
  for (std::size_t i = 0; i < code.first_register(); ++i) {
    if (const View* view = i < code.inputs ? launch.inputs[i].view : nullptr) {
      if (!is_plain(*view, launch)) return Verdict::not_run;
      slots[i] = {view->data, view->numel == 1};
    } else {
      cells[i] = number_in_slot(launch, code, i);
      slots[i] = {&cells[i], true};
    }
  }

  const TypedKernels& kernels = kernels_for(launch.dtype);
  if (code.steps.size() == 1 && launch.outputs.size() == 1 &&
      launch.outputs[0]->numel == launch.numel) {
    const auto [a, b, c] = code.steps[0].from;
    kernels.map[index(code.steps[0].opcode)](slots[a], slots[b], slots[c],
                                             {launch.outputs[0]->data, n});
    return Verdict::passed;
  }
  alignas(64) std::array<Cell, scratch_cells> registers;
  TakenArms taken(code, kernels, launch.dtype, slots.data(), n);
  for (const KernelCall& step : code.steps) {
    if (taken.skips(step)) {
      slots[step.to] = TakenArms::unused;
      continue;
    }
    const bool is_check = static_cast<std::size_t>(step.output) == launch.outputs.size();
    const View* output =
        step.output == KernelCall::no_output || is_check ? nullptr : launch.outputs[step.output];
    const bool is_stored = output != nullptr && output->numel == launch.numel;
    void* to = is_stored ? static_cast<void*>(output->data)
                         : &registers[(step.to - code.first_register()) * register_cells];
    const auto [a, b, c] = step.from;
    const bool uniform = !is_stored && slots[a].uniform && slots[b].uniform && slots[c].uniform;
    kernels.map[index(step.opcode)](slots[a], slots[b], slots[c], {to, uniform ? 1 : n});
    const Source& result = slots[step.to] = {to, uniform};
    if (is_stored || step.output == KernelCall::no_output) continue;

    const Cell total = total_of(kernels, result, n);
    if (output != nullptr) {
      store_total(total, *output);
    } else if (launch.dtype == i64 ? total.integer != 0 : total.real != 0) {
      return Verdict::failed;
    }
  }
  return Verdict::passed;
}

}  // namespace leangrad::detail
