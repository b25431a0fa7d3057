#include "scalar/pointwise.hpp"

#include <bit>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/small_vector.hpp"
#include "cpu/dispatch.hpp"
#include "kernel/ir/interpreter.hpp"
#include "kernel/passes/differentiate.hpp"

namespace leangrad::detail {

/// A graph of primitives, with a register for each value.
///
/// Its outputs are the program's first, then that one's partial derivatives for the inputs that
/// vary. At the second order it takes a direction too, and also gives the Hessian times that.
struct ScalarCode {
  struct Operation {
    Opcode opcode;
    Value a, b, c, result;
  };

  ScalarCode(const Program& program, int order, OperandSet varying) {
    Graph graph = program.graph();
    graph.outputs.resize(1);
    const int count = std::popcount(varying);
    if (order >= 1) graph = differentiate(graph, varying, only(0), Seed::one);
    if (order == 2) graph = differentiate(graph, varying, (only(count) - 1) << 1, Seed::inputs);
    graph = Graph(Program(program, graph).expanded(0).graph());

    for (const Instruction& instruction : graph.code) {
      const auto [a, b, c] = instruction.operands;
      const auto result = static_cast<Value>(registers.size());
      if (!instruction.is_leaf()) operations.push_back({instruction.opcode(), a, b, c, result});
      registers.push_back(instruction.constant.real());
    }
    outputs = graph.outputs;
    checks = graph.checks;
  }

  std::vector<double> registers;  // As they start, with the constants in place.
  std::vector<Operation> operations;
  std::vector<Value> outputs;
  std::vector<Check> checks;
};

namespace {

// The C library is faster than a vector kernel on one element, and Real's inline functions use it.
// But its tanh can be two ulps away.
constexpr bool is_computed_in_place(Opcode opcode) {
  using enum Opcode;
  return is_arithmetic(opcode) || (is_elementary(opcode) && opcode != tanh) || opcode == pow ||
         opcode == sin || opcode == cos;
}

[[gnu::noinline]] double by_kernel(Opcode opcode, double a, double b, double c) {
  return run_on_one(kernels_for(f64), opcode, a, b, c);
}

double compute(Opcode opcode, double a, double b, double c) {
  return interpret<is_computed_in_place>(opcode, a, b, c,
                                         [&] { return by_kernel(opcode, a, b, c); });
}

/// One run of a program.
class Evaluation {
 public:
  Evaluation(const Program& program, int order, OperandSet varying)
      : program_(program),
        code_(program.derived<ScalarCode>({order, varying},
                                          [&] { return ScalarCode(program, order, varying); })),
        registers_(code_.registers.begin(), code_.registers.end()) {}

  void add_input(double value) { registers_[inputs_++] = value; }

  void run() {
    double* r = registers_.data();
    for (const auto& [opcode, a, b, c, result] : code_.operations) {
      r[result] = compute(opcode, r[a], r[b], r[c]);
    }
    for (const Check& check : code_.checks) {
      if (r[check.ok] != 0 || r[check.active] == 0) continue;
      fail<DomainError>(program_.name(), check.requirement, ", got ", r[check.reported]);
    }
  }

  double output(std::size_t i) const { return registers_[code_.outputs[i]]; }

 private:
  const Program& program_;
  const ScalarCode& code_;
  SmallVector<double, 256> registers_;
  std::size_t inputs_ = 0;
};

template <class T>
Evaluation& with_values(Evaluation& evaluation, std::span<const T> inputs) {
  for (const T& input : inputs) evaluation.add_input(value_of(input));
  return evaluation;
}

template <class T>
OperandSet varying_among(std::span<const T> inputs) {
  OperandSet varying = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) varying |= inputs[i].is_constant() ? 0 : only(i);
  return varying;
}

template <class T>
T call_function(const Function& function, std::span<const T> operands) {
  if (function.typing == Typing::logical) {
    fail<TypeError>(function.name, "the operands must be boolean, got a Real");
  }
  return call_scalar(program_of(function), operands);
}

}  // namespace

double call_scalar(const Program& program, std::span<const double> inputs) {
  Evaluation evaluation(program, 0, 0);
  with_values(evaluation, inputs).run();
  return evaluation.output(0);
}

Real call_scalar(const Program& program, std::span<const Real> inputs) {
  Evaluation evaluation(program, 1, varying_among(inputs));
  with_values(evaluation, inputs).run();
  Real y = evaluation.output(0);
  std::size_t next = 1;
  for (const Real& x : inputs) {
    if (!x.is_constant()) y = ChainRule::of(y.value(), y, 1, x, evaluation.output(next++));
  }
  return y;
}

// The tangent g.t varies with x by the Hessian times t, and with t by g.
Dual call_scalar(const Program& program, std::span<const Dual> inputs) {
  const OperandSet varying = varying_among(inputs);
  Evaluation evaluation(program, 2, varying);
  with_values(evaluation, inputs);
  for (const Dual& x : inputs) {
    if (!x.is_constant()) evaluation.add_input(ChainRule::tangent(x).value());
  }
  evaluation.run();

  Real y = evaluation.output(0);
  Real tangent;
  std::size_t next = 1;
  for (const Dual& x : inputs) {
    if (x.is_constant()) continue;
    const double partial = evaluation.output(next);
    const double curvature = evaluation.output(next++ + std::popcount(varying));
    const Real& t = ChainRule::tangent(x);
    y = ChainRule::of(y.value(), y, 1, ChainRule::primal(x), partial);
    tangent +=
        ChainRule::of(product0(partial, t.value()), t, partial, ChainRule::primal(x), curvature);
  }
  return ChainRule::pair(y, tangent);
}

Real call_scalar(const Function& function, std::span<const Real> operands) {
  return call_function(function, operands);
}

Dual call_scalar(const Function& function, std::span<const Dual> operands) {
  return call_function(function, operands);
}

}  // namespace leangrad::detail
