// Seeded programs of random operations on random shapes and strides.
#pragma once

#include "support.hpp"

/// Two or three tensors whose shapes broadcast together.
Tensors random_arguments(std::uint64_t seed);

/// Which operations run depends only on the seed and the shapes. Values stay of order 1.
Tensor random_program(std::uint64_t seed, const Tensors& arguments);
