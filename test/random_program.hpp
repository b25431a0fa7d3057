// Seeded programs of random operations on random shapes and strides.
#pragma once

#include "support.hpp"

/// Two or three tensors whose shapes broadcast together, to at most `most`.
Tensors random_arguments(std::uint64_t seed, const Shape& most = {3, 3, 4});

/// Which operations run depends only on the seed and the shapes. Values stay of order 1.
Tensor random_program(std::uint64_t seed, const Tensors& arguments);

/// A gradient and then the value of such a program, with draws and with checks that often fail.
Tensors random_estimate(std::uint64_t seed, const Tensors& arguments, lg::Generator& generator);

/// What a call gives, or else what it throws.
struct CallResult {
  Tensors tensors;
  std::string error;
  std::uint64_t steps;  // Of its generator.
};

CallResult result_of(const std::function<Tensors(const Tensors&, lg::Generator&)>& f,
                     const Tensors& x, std::uint64_t seed);
