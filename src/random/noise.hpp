#pragma once

#include "kernel/backend.hpp"
#include "leangrad/random/generator.hpp"

namespace leangrad::detail {

/// The draws of the generator's next call. The caller advances it, once nothing more can fail.
Tensor next_noise(const char* operation, Noise noise, const Generator& generator,
                  const Shape& shape, const TensorOptions& options);

}  // namespace leangrad::detail
