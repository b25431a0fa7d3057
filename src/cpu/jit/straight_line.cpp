#include "cpu/jit/straight_line.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/elements.hpp"
#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/jit/executable.hpp"
#include "cpu/jit/functions.hpp"
#include "cpu/jit/inline_logistic.hpp"

namespace leangrad::detail {
namespace {

std::vector<std::int64_t> elements_of(const SmallArray& array, const Shape& space) {
  std::vector<std::int64_t> elements;
  for_each_offset(space, *array.strides,
                  [&](std::int64_t at) { elements.push_back(array.offset + at); });
  return elements;
}

Address address_in(const SmallArray& array, std::int64_t element) {
  const bool is_bit = array.dtype == packed_bits;
  const std::int64_t bytes =
      is_bit ? element / 8 : element * static_cast<std::int64_t>(element_size(array.dtype));
  return {static_cast<std::int32_t>(array.base_bytes + bytes), array.base,
          static_cast<std::uint16_t>(is_bit ? element % 8 : Address::whole_byte)};
}

double constant_in(const SmallArray& array, std::int64_t element) {
  const Address at = address_in(array, element);
  if (array.dtype == f64) return *reinterpret_cast<const double*>(array.constant + at.bytes);
  if (array.dtype == f32) return *reinterpret_cast<const float*>(array.constant + at.bytes);
  const auto byte = std::to_integer<unsigned>(array.constant[at.bytes]);
  return (at.bit == Address::whole_byte ? byte : byte >> at.bit & 1U) != 0 ? 1 : 0;
}

}  // namespace

std::optional<std::int64_t> StraightLine::work_for_each(const Program& program) const {
  const Code& code = code_of(program.expanded(0));
  if (code.has_lookup) return std::nullopt;
  return code.steps.size() + code.inputs;
}

void StraightLine::add(const Program& program, DType dtype, const Shape& space, Fold fold,
                       std::span<const SmallArray> reads, std::span<const SmallArray> writes) {
  const Code& code = code_of(program.expanded(0));
  const auto count = static_cast<std::size_t>(numel_of(space));
  build_.set_dtype(dtype);
  std::vector<Values> slots;
  for (const SmallArray& array : reads) slots.push_back(read(array, space));
  for (const Scalar& constant : code.constants)
    slots.emplace_back(count, build_.number(constant.real()));
  slots.resize(slots.size() + code.registers);

  for (const KernelCall& step : code.steps) {
    const bool is_inlined =
        is_fusable(step.opcode) || (is_logistic(step.opcode) && dtype == f64 &&
                                    std::cmp_less_equal(count, most_inlined_logistic));
    Values results = folded(step, slots);
    if (results.empty() && !is_inlined) results = call(step, code, slots);
    for (std::size_t i = results.size(); i < count; ++i) {
      const auto [a, b, c] = step.from;
      results.push_back(is_fusable(step.opcode)
                            ? build_.result_of(step.opcode, slots[a][i], slots[b][i], slots[c][i])
                            : inline_logistic(build_, step.opcode, slots[a][i], slots[b][i]));
    }
    if (step.output == std::ssize(writes)) {
      for (const int fails : results)
        failures_ = build_.op(BodyBuilder::bit_or, failures_, build_.as_mask(fails));
    } else if (step.output != KernelCall::no_output) {
      write(writes[step.output], space, fold, results);
    }
    slots[step.to] = std::move(results);
  }
}

void StraightLine::end_function() {
  build_.effect(BodyBuilder::store_mask, failures_, in_call_room(0, 0));
  const MachineBody body = std::exchange(build_, BodyBuilder(f64)).without_dead_code();
  contents_.clear();
  failures_ = build_.number(0);
  entries_.push_back(machine_code_.size());
  room_ = std::max(room_, assemble_straight_line(body, machine_code_));
}

ScalarFunctions StraightLine::finish() {
  const auto pages = std::make_shared<const Executable>(machine_code_);
  ScalarFunctions made{{}, room_, pages};
  for (const std::size_t entry : entries_)
    made.functions.push_back(pages->function_at<ScalarFunctions::Function>(entry));
  return made;
}

StraightLine::Values StraightLine::read(const SmallArray& array, const Shape& space) {
  if (array.strides == nullptr) return Values(numel_of(space), build_.number(array.number));
  const DType computed = build_.dtype();
  const bool is_flag = !is_floating_point(array.dtype);
  Values values;
  build_.set_dtype(is_flag ? computed : array.dtype);
  for (const std::int64_t element : elements_of(array, space)) {
    const auto [known, is_new] = contents_.try_emplace({array.buffer, element});
    if (is_new && array.constant != nullptr) {
      const int number = build_.number(constant_in(array, element));
      known->second = is_flag ? build_.as_mask(number) : number;
    } else if (is_new) {
      known->second =
          build_.effect(is_flag ? BodyBuilder::load_mask : BodyBuilder::load, MachineOp::none,
                        std::bit_cast<std::uint64_t>(address_in(array, element)));
    }
    values.push_back(known->second);
  }
  build_.set_dtype(computed);
  for (int& v : values) v = is_flag ? build_.as_number(v) : build_.converted(v, array.dtype);
  return values;
}

// Totals are kept in f64. A widened value that is alone in its total is simply narrowed again.
void StraightLine::write(const SmallArray& array, const Shape& space, Fold fold,
                         const Values& values) {
  const DType computed = build_.dtype();
  build_.set_dtype(f64);
  std::map<std::int64_t, int> totals;
  auto value = values.begin();
  for (const std::int64_t element : elements_of(array, space)) {
    const int term = build_.converted(*value++, computed);
    const auto [total, is_first] = totals.try_emplace(element, term);
    if (!is_first)
      total->second = build_.result_of(function_of(fold).opcode, total->second, term, term);
  }
  const bool is_flag = !is_floating_point(array.dtype);
  if (!is_flag) build_.set_dtype(array.dtype);
  for (const auto& [element, total] : totals) {
    const int stored = is_flag ? build_.as_mask(total) : build_.converted(total, f64);
    contents_[{array.buffer, element}] = stored;
    if (!array.is_used_later) continue;
    build_.effect(is_flag ? BodyBuilder::store_mask : BodyBuilder::store, stored,
                  std::bit_cast<std::uint64_t>(address_in(array, element)));
  }
  build_.set_dtype(computed);
}

std::uint64_t StraightLine::in_call_room(std::size_t operand, std::size_t element) const {
  const std::size_t bytes = operand * operand_bytes + element * element_size(build_.dtype());
  return std::bit_cast<std::uint64_t>(
      Address{static_cast<std::int32_t>(bytes), 0, Address::whole_byte});
}

// It is empty unless every operand is known.
StraightLine::Values StraightLine::folded(const KernelCall& step,
                                          const std::vector<Values>& slots) {
  Values results;
  for (std::size_t i = 0; i < slots[step.from[0]].size(); ++i) {
    const auto [a, b, c] =
        std::array{build_.known(slots[step.from[0]][i]), build_.known(slots[step.from[1]][i]),
                   build_.known(slots[step.from[2]][i])};
    if (!a || !b || !c) return {};
    const TypedKernels& kernels = kernels_for(build_.dtype());
    results.push_back(build_.number(build_.dtype() == f64
                                        ? run_on_one(kernels, step.opcode, *a, *b, *c)
                                        : run_on_one<float>(kernels, step.opcode, *a, *b, *c)));
  }
  return results;
}

// One call takes all the distinct operands, unless no element is in the arms that use the result.
StraightLine::Values StraightLine::call(const KernelCall& step, const Code& code,
                                        const std::vector<Values>& slots) {
  const int always = build_.all();
  std::vector<std::array<int, max_arity>> distinct;
  std::vector<std::size_t> lanes;
  int is_used = MachineOp::none;
  for (std::size_t i = 0; i < slots[step.from[0]].size(); ++i) {
    const std::array operands{slots[step.from[0]][i], slots[step.from[1]][i],
                              slots[step.from[2]][i]};
    lanes.push_back(std::ranges::find(distinct, operands) - distinct.begin());
    if (lanes.back() == distinct.size()) distinct.push_back(operands);
    int is_within = always;
    for (Arms arms = step.within; arms != 0; arms &= arms - 1) {
      const int arm = std::countr_zero(arms);
      is_within = build_.op(arm % 2 == 0 ? BodyBuilder::bit_and : BodyBuilder::bit_and_not,
                            build_.as_mask(slots[code.conditions[arm / 2]][i]), is_within);
    }
    is_used = i == 0 || is_used == is_within ? is_within
                                             : build_.op(BodyBuilder::bit_or, is_used, is_within);
  }

  for (std::size_t lane = 0; lane < distinct.size(); ++lane) {
    for (int k = 0; k < info_of(step.opcode).arity; ++k)
      build_.effect(BodyBuilder::store, distinct[lane][k], in_call_room(k, lane));
  }
  const KernelRequest request{static_cast<std::uint32_t>(step.opcode),
                              static_cast<std::uint32_t>(distinct.size())};
  build_.effect(BodyBuilder::call, is_used, std::bit_cast<std::uint64_t>(request));
  Values found;
  for (std::size_t lane = 0; lane < distinct.size(); ++lane)
    found.push_back(
        build_.effect(BodyBuilder::load, MachineOp::none, in_call_room(max_arity, lane)));
  Values results;
  for (const std::size_t lane : lanes) results.push_back(found[lane]);
  return results;
}

}  // namespace leangrad::detail
