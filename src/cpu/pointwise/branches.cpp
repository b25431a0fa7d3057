#include "cpu/pointwise/branches.hpp"

#include <algorithm>
#include <limits>
#include <optional>

namespace leangrad::detail {
namespace {

constexpr std::size_t most_conditions = std::numeric_limits<Arms>::digits / 2;
constexpr Arms both_arms = 3;

// In passes over a block. Testing one takes a single pass.
constexpr int costly_step = 8;
constexpr int least_saving = 8;

std::optional<Value> condition_of(const Instruction& instruction) {
  if (instruction.opcode() == Opcode::select) return instruction.operands[0];
  if (instruction.opcode() == Opcode::mul_where) return instruction.operands[2];
  return std::nullopt;
}

// The arm in which an operand is read: 1 for the first, 2 for the second, or else 0.
Arms arm_of(const Instruction& instruction, int position) {
  if (instruction.opcode() == Opcode::select) return static_cast<Arms>(position);
  return instruction.opcode() == Opcode::mul_where && position < 2 ? 1 : 0;
}

// A value lies within the arms that all its readers do.
std::vector<Arms> arms_around(const Graph& graph, const std::vector<Value>& conditions) {
  std::vector<Arms> within(graph.code.size(), ~Arms{0});
  for (const Value v : graph.outputs) within[v] = 0;
  for (std::size_t v = graph.code.size(); v-- > 0;) {
    const Instruction& reader = graph.code[v];
    const auto known = std::ranges::find(conditions, condition_of(reader).value_or(-1));
    for (int i = 0; i < reader.function->arity; ++i) {
      const Arms arm =
          known == conditions.end() ? 0 : arm_of(reader, i) << 2 * (known - conditions.begin());
      within[reader.operands[i]] &= within[v] | arm;
    }
    if (reader.is_leaf()) within[v] = 0;
  }
  return within;
}

int work_within(const Graph& graph, Value condition) {
  const std::vector<Arms> within = arms_around(graph, {condition});
  int work = 0;
  for (std::size_t v = 0; v < within.size(); ++v) {
    if (within[v] != 0) work += is_costly(graph.code[v].opcode()) ? costly_step : 1;
  }
  return work;
}

}  // namespace

std::vector<Value> Branches::conditions_of(Value v) const {
  std::vector<Value> found;
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    if ((within[v] >> 2 * i & both_arms) != 0) found.push_back(conditions[i]);
  }
  return found;
}

int Branches::selecting(const Instruction& instruction) const {
  const auto found = std::ranges::find(conditions, condition_of(instruction).value_or(-1));
  return found == conditions.end() ? KernelCall::no_condition
                                   : static_cast<int>(found - conditions.begin());
}

Branches find_branches(const Graph& graph) {
  std::vector<Value> conditions;
  std::vector<bool> seen(graph.code.size());
  // The outermost selects come last, and have the most to skip.
  for (auto reader = graph.code.rbegin(); reader != graph.code.rend(); ++reader) {
    const std::optional<Value> condition = condition_of(*reader);
    if (!condition || seen[*condition] || conditions.size() == most_conditions) continue;
    seen[*condition] = true;
    if (work_within(graph, *condition) >= least_saving) conditions.push_back(*condition);
  }
  return {conditions, arms_around(graph, conditions)};
}

void TakenArms::test(int condition) {
  const Source& block = slots_[code_.conditions[condition]];
  const std::size_t n = block.uniform ? 1 : n_;
  const Cell total = total_of(kernels_, block, n);
  const auto holds = dtype_ == i64 ? static_cast<double>(total.integer) : total.real;
  tested_ |= both_arms << 2 * condition;
  if (holds == 0) untaken_ |= Arms{1} << 2 * condition;
  if (holds == static_cast<double>(n)) untaken_ |= Arms{2} << 2 * condition;
}

}  // namespace leangrad::detail
