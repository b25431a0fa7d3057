// Compares a function on a GPU with the same on the CPU, which stays the default device.
#pragma once

#include "support.hpp"

using OfTensors = std::function<Tensor(const Tensors&)>;

/// Compares the value and, up to `order`, the derivatives in the real arguments.
void check_agreement(const OfTensors& f, const Tensors& arguments, int order = 2,
                     double tolerance = 1e-11);
