// Which inputs each output of a stream depends on, and arithmetic on such patterns.
#pragma once

#include "leangrad/sparse/compression.hpp"

namespace leangrad::detail {

/// The rows of the Jacobian of a closed stream.
Sparsity find_sparsity(const Stream& stream, std::size_t inputs, std::span<const Real> outputs);

/// A hash of all that find_sparsity() reads.
std::size_t hash_structure(const Stream& stream, std::span<const Real> outputs);

Sparsity transposed(const Sparsity& pattern);
Sparsity united(const char* operation, const Sparsity& a, const Sparsity& b);

}  // namespace leangrad::detail
