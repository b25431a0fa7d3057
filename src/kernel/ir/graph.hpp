// The pointwise IR as plain data: a list of instructions in SSA form.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "kernel/ir/function.hpp"

namespace leangrad::detail {

/// The position of the instruction that computes a value.
using Value = std::int32_t;

/// A set of inputs or outputs, one bit each.
using OperandSet = std::uint64_t;
inline constexpr std::size_t max_operands = 64;

constexpr OperandSet only(std::size_t operand) { return OperandSet{1} << operand; }

struct Instruction {
  const Function* function = &fn::input;
  std::array<Value, max_arity> operands = {};
  Scalar constant = {};

  Opcode opcode() const { return function->opcode; }
  bool is_leaf() const { return function->arity == 0; }
  std::span<const Value> arguments() const { return std::span(operands).first(function->arity); }

  friend bool operator==(const Instruction& a, const Instruction& b) {
    return a.function == b.function && a.operands == b.operands &&
           a.constant.bits == b.constant.bits && a.constant.dtype == b.constant.dtype;
  }
};

/// Validation: wherever `active` is true, `ok` must be. It is never eliminated.
struct Check {
  Value ok;
  Value active;
  Value reported;           // The value that the error message shows.
  const char* requirement;  // "scale must be positive"

  bool operator==(const Check&) const = default;
};

struct Graph {
  std::vector<Instruction> code;  // It starts with the inputs, in order.
  std::vector<Value> outputs;
  std::vector<Check> checks;
  std::size_t inputs = 0;
  bool real = false;  // Whether it computes in floating point, whatever its inputs are.

  /// A sum of any output from this one on may be taken term by term, as for cotangents.
  std::size_t first_factorable = std::numeric_limits<std::size_t>::max();

  /// A smaller gradient of an input is flushed to zero.
  double least_gradient = 0;

  Value append(const Instruction& instruction) {
    code.push_back(instruction);
    return static_cast<Value>(code.size() - 1);
  }
  Value append_constant(double value) { return append({&fn::constant, {}, Scalar::of(value)}); }

  bool is_constant(Value value, double number) const {
    return code[value].opcode() == Opcode::constant && code[value].constant.real() == number;
  }

  bool operator==(const Graph&) const = default;
};

struct GraphHash {
  std::size_t operator()(const Instruction& instruction) const noexcept;
  std::size_t operator()(const Graph& graph) const noexcept;
};

/// A part of a graph. Its input i is the value `leaves[i]` of the whole.
struct Subgraph {
  Graph graph;
  std::vector<Value> leaves;
};

/// What to take from a graph.
struct Selection {
  std::vector<Value> outputs = {};
  std::vector<Check> checks = {};
  std::vector<Value> cut =
      {};  // Values that become inputs, if they are needed, and are not computed.
  std::size_t kept_inputs = 0;  // This many first inputs stay in place, needed or not.
};

/// Which values the `roots` are computed from.
std::vector<bool> needed_for(const Graph& graph, const std::vector<Value>& roots);

/// The instructions that the selected outputs and checks depend on, and no others.
Subgraph extract(const Graph& graph, const Selection& selection);

}  // namespace leangrad::detail
