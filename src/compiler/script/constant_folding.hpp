// Work that depends on no argument is done as it is recorded, so the function can read its results.
#pragma once

#include <optional>

#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {

/// Does the work and returns true, unless it touches a symbolic array or an argument's generator.
bool fold_if_constant(const Launch& work);
bool fold_if_constant(const Primitive& primitive, Views reads, Views writes);

/// The value of an input that is a number, or one constant element.
std::optional<Scalar> as_number(const Argument& input);

/// A copy of a constant buffer. If its elements are all alike, as zeros are, it has just one.
Tensor snapshot_of(const Storage& storage);

}  // namespace leangrad::detail
