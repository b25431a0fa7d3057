#include "leangrad/random/generator.hpp"

#include "core/fail.hpp"
#include "core/storage.hpp"
#include "random/noise.hpp"

namespace leangrad {

Tensor detail::next_noise(const char* operation, Noise noise, const Generator& generator,
                          const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(generator.dtype());
  if (!is_floating_point(dtype)) {
    fail<TypeError>(operation, "the dtype must be f32 or f64, got ", dtype);
  }
  const Device device = options.device != cpu() ? options.device : generator.device();
  Tensor draws = allocate(operation, shape, dtype, device);
  backend_for(device).random(noise, {generator.seed(), generator.calls()}, *Access::view(draws));
  return draws;
}

Tensor rand(Generator& generator, const Shape& shape, const TensorOptions& options) {
  Tensor draws = next_noise("rand", detail::Noise::uniform, generator, shape, options);
  generator.discard(1);
  return draws;
}

Tensor randn(Generator& generator, const Shape& shape, const TensorOptions& options) {
  Tensor draws = next_noise("randn", detail::Noise::normal, generator, shape, options);
  generator.discard(1);
  return draws;
}

}  // namespace leangrad
