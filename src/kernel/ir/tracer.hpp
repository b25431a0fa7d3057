// Builds a graph by running C++ code on Expr values.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernel/ir/graph.hpp"

namespace leangrad::detail {

/// While it lives, operations on Expr in this thread append to its graph.
class Trace {
 public:
  explicit Trace(std::size_t inputs);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  static Trace& current();

  std::span<const Expr> inputs() const { return inputs_; }
  Expr append(const Instruction& instruction);
  Value value_of(Expr expression) const;

  /// Makes the program throw DomainError, showing `reported`, wherever `active && !ok`.
  void require(Expr ok, const char* requirement, Expr reported, Expr active = true);
  void require_real() { graph_.real = true; }
  void allow_factored_sums() { graph_.first_factorable = 0; }
  void flush_gradients_below(double least) { graph_.least_gradient = least; }

  /// Appends the code and checks of another graph, and returns all of its values.
  std::vector<Expr> replay(const Graph& graph, std::span<const Expr> inputs);

  /// Makes every function that has a formula stand for that formula.
  void expand_formulas() { expands_ = true; }
  bool expands(const Function& function) const;

  Graph finish(std::span<const Expr> outputs);

 private:
  Graph graph_;
  std::vector<Expr> inputs_;
  Trace* outer_;
  std::uint32_t id_;
  bool expands_ = false;
};

}  // namespace leangrad::detail
