// One comparison of a function's pullback with finite differences.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "leangrad/autodiff/tape.hpp"
#include "leangrad/testing/rule_checker.hpp"

namespace leangrad::detail {

using Tensors = std::vector<Tensor>;

/// The same elements in column-major order, with a gap after each.
Tensor scattered(const Tensor& x);

/// An argument as its distinct elements, and the way to lay those out for the function.
struct Variable {
  enum class Layout : std::uint8_t { contiguous, strided, broadcast };

  std::string name;
  Tensor elements;
  Shape shape;
  Layout layout = Layout::contiguous;
  bool differentiable = false;

  Tensor laid_out() const;
};

struct Recorded {
  Tensors results;
  Pullback pullback;
};

struct Trial {
  testing::TensorFunction function;
  std::vector<Variable> variables;
  std::string subject;         // What the function's results are: "the result".
  bool rounds_to_f32 = false;  // Whether it does so inside, although its results may be f64.
  double scale = 0;            // Of the function whose pullback this is.
  int order = 1;

  Tensors arguments() const;
  Recorded record() const;

  /// Describes the worst element if any derivative is off, and is otherwise empty.
  std::string compare(double tolerance) const;

  /// The trial of this function's pullback, as a function of the arguments and the cotangents.
  Trial next_order() const;
};

/// Runs `f` on a new tape, in a part of the stack that is then zeroed and left alone.
Recorded record_and_scrub(const testing::TensorFunction& f, Tensors arguments,
                          const std::vector<bool>& watched);

}  // namespace leangrad::detail
