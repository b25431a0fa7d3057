#include "leangrad/ops/operators.hpp"

#include "autodiff/rules/pointwise.hpp"
#include "leangrad/ops/call.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "ops/reductions/zero_distance.hpp"

namespace leangrad {
namespace {

namespace fn = detail::fn;

Tensor binary(const detail::Function& function, const Operand& a, const Operand& b) {
  const std::array arguments{argument_of(function.name, a), argument_of(function.name, b)};
  return detail::pointwise({program_of(function), arguments});
}

Tensor& update(const detail::Function& function, Tensor& a, const Operand& b) {
  // Recording can fail after the kernel has run, so only an untracked update works in place.
  const bool is_tracked = a.requires_grad() || argument_of(function.name, b).tape_ref != nullptr;
  return a = is_tracked ? binary(function, a, b) : binary(function, std::move(a), b);
}

}  // namespace

Tensor detail::call_function(const Function& function, std::span<const Operand> operands) {
  std::array<Argument, max_arity> arguments;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    arguments[i] = argument_of(function.name, operands[i]);
  }
  const std::span<Argument> given = std::span(arguments).first(operands.size());
  if (&function == &fn::abs || &function == &fn::hypot) return pointwise_length(function, given);
  return pointwise({program_of(function), given});
}

Tensor operator-(const Operand& a) { return call_function(fn::neg, {&a, 1}); }
Tensor operator+(const Operand& a, const Operand& b) { return binary(fn::add, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return binary(fn::sub, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return binary(fn::mul, a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return binary(fn::div, a, b); }
Tensor& operator+=(Tensor& a, const Operand& b) { return update(fn::add, a, b); }
Tensor& operator-=(Tensor& a, const Operand& b) { return update(fn::sub, a, b); }
Tensor& operator*=(Tensor& a, const Operand& b) { return update(fn::mul, a, b); }
Tensor& operator/=(Tensor& a, const Operand& b) { return update(fn::div, a, b); }

Tensor operator==(const Operand& a, const Operand& b) { return binary(fn::equal, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return binary(fn::not_equal, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return binary(fn::less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return binary(fn::less_equal, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return binary(fn::greater, a, b); }
Tensor operator>=(const Operand& a, const Operand& b) { return binary(fn::greater_equal, a, b); }

Tensor operator!(const Operand& a) { return call_function(fn::logical_not, {&a, 1}); }
Tensor operator&&(const Operand& a, const Operand& b) { return binary(fn::logical_and, a, b); }
Tensor operator||(const Operand& a, const Operand& b) { return binary(fn::logical_or, a, b); }

}  // namespace leangrad
