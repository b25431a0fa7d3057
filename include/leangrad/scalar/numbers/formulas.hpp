/// @file
/// Runs the tensors' formulas on single numbers of any type. Nothing here is public.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "leangrad/scalar/numbers/chain.hpp"

namespace leangrad::detail {

/// A formula, in a form that is quick to run on one `double` for each input.
struct ScalarCode;

/// Throws TypeError if the function takes booleans.
const ScalarCode& scalar_code(const Function& function);

/// The code for the outputs of `code`, and then for the partial derivatives of each output for the
/// inputs in the set `varying`.
const ScalarCode& with_jacobian(const ScalarCode& code, std::uint64_t varying);

/// Gives the number of outputs. A failed check throws DomainError in the formula's name.
std::size_t run_scalar_code(const ScalarCode& code, std::span<const double> inputs,
                            double* outputs);

/// The same for any type. Each depth of `T` runs the Jacobian of the code on its inner numbers.
template <class T, std::size_t Inputs, std::size_t MostOutputs>
std::size_t run_scalar_code(const ScalarCode& code, const std::array<T, Inputs>& inputs,
                            std::array<T, MostOutputs>& outputs) {
  if constexpr (!Active<T>) {
    return run_scalar_code(code, inputs, outputs.data());
  } else {
    std::array<Inner<T>, Inputs> inners;
    std::uint64_t varying = 0;
    for (std::size_t i = 0; i < Inputs; ++i) {
      inners[i] = inner(inputs[i]);
      varying |= std::uint64_t{ChainRule<T>::varies(inputs[i])} << i;
    }
    std::array<Inner<T>, MostOutputs*(1 + Inputs)> results;
    const std::size_t count = run_scalar_code(with_jacobian(code, varying), inners, results) /
                              (1 + std::popcount(varying));
    std::size_t next = count;
    for (std::size_t j = 0; j < count; ++j) {
      outputs[j] = ChainRule<T>::constant(results[j]);
      for (std::size_t i = 0; i < Inputs; ++i) {
        if ((varying >> i & 1) != 0) outputs[j] = chained(outputs[j], inputs[i], results[next++]);
      }
    }
    return count;
  }
}

/// The one output of `code`.
template <class... Operands>
Widest<Operands...> call_scalar(const ScalarCode& code, const Operands&... operands) {
  using T = Widest<Operands...>;
  std::array<T, 1> result;
  run_scalar_code(code, std::array<T, sizeof...(Operands)>{converted_to<T>(operands)...}, result);
  return result[0];
}

template <class... Operands>
struct ScalarCall {
  static_assert(Mixed<Operands...>,
                "leangrad: a Real cannot meet a Tensor. Run the scalar code with apply_scalar.");
  using Result = Widest<Operands...>;

  template <class NumberResult>
  static auto call(const Function& function, const std::remove_cvref_t<Operands>&... operands) {
    if constexpr (std::is_same_v<NumberResult, bool>) {
      return call_scalar(scalar_code(function), value_of(operands)...) != 0;
    } else {
      return call_scalar(scalar_code(function), operands...);
    }
  }
};

}  // namespace leangrad::detail
