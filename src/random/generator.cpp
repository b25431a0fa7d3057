#include "leangrad/random/generator.hpp"

#include <utility>

#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "kernel/run.hpp"
#include "random/generator_access.hpp"

namespace leangrad {

using namespace detail;

namespace {

Tensor draw(const char* operation, Noise noise, Generator& generator, const Shape& shape,
            const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(generator.dtype());
  if (!is_floating_point(dtype)) {
    fail<TypeError>(operation, "the dtype must be f32 or f64, got ", dtype);
  }
  const Device device =
      options.device != default_device() ? options.device : GeneratorAccess::device(generator);
  const RandomStream stream = GeneratorAccess::stream(operation, generator);
  Tensor draws = allocate(operation, shape, dtype, device);
  run_primitive(primitive::Random{noise, stream}, {}, {draws});
  generator.discard(1);
  return draws;
}

}  // namespace

RandomStream GeneratorAccess::stream(const char* operation, const Generator& generator) {
  if (generator.script_ != current_script()) {
    require_state(operation, generator);
    if (current_script() != 0) {
      fail<TapeError>(operation,
                      "a compiled function must take its Generator as an argument; one that it "
                      "captures would give the same draws in every call");
    }
  }
  return {generator.seed_, generator.calls_, generator.argument_,
          generator.argument_ < 0 ? 0 : generator.script_};
}

Generator GeneratorAccess::stand_in(const Generator& generator, int argument) {
  Generator standing(0, {generator.dtype_, generator.device_});
  standing.argument_ = argument;
  return standing;
}

std::uint64_t GeneratorAccess::advance_of(const char* operation, const Generator& stand_in,
                                          std::size_t argument) {
  const RandomStream next = stream(operation, stand_in);
  if (std::cmp_not_equal(next.argument, argument))
    fail<TapeError>(operation, "the function must not assign to a Generator that is its argument");
  return next.call;
}

void GeneratorAccess::require_state(const char* operation, const Generator& generator) {
  if (generator.argument_ < 0) return;
  fail<TapeError>(operation,
                  "a Generator that is an argument of a compiled function has no state to read; "
                  "only draw from it, within that function");
}

std::uint64_t Generator::seed() const {
  GeneratorAccess::require_state("seed", *this);
  return seed_;
}

std::uint64_t Generator::calls() const {
  GeneratorAccess::require_state("calls", *this);
  return calls_;
}

Tensor rand(Generator& generator, const Shape& shape, const TensorOptions& options) {
  return draw("rand", Noise::uniform, generator, shape, options);
}

Tensor randn(Generator& generator, const Shape& shape, const TensorOptions& options) {
  return draw("randn", Noise::normal, generator, shape, options);
}

}  // namespace leangrad
