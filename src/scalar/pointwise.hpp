// Runs a pointwise program on single numbers, so that Real shares every formula with the tensors.
#pragma once

#include <span>

#include "kernel/program.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad::detail {

/// The first output of `program`, recorded as one function of its inputs.
/// A failed check throws DomainError in the program's name.
double call_scalar(const Program& program, std::span<const double> inputs);
Real call_scalar(const Program& program, std::span<const Real> inputs);
Dual call_scalar(const Program& program, std::span<const Dual> inputs);

}  // namespace leangrad::detail
