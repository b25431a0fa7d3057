/// @file
/// Random numbers that are the same for any number of threads.
///
/// There is no global state. Everything that draws takes a Generator:
/// @code
/// lg::Generator rng(42);
/// lg::Tensor noise = lg::randn(rng, {100, 3});
/// lg::Tensor dropped = lg::rand(rng, 100) < 0.1;
/// @endcode
#pragma once

#include <cstdint>

#include "leangrad/core/creation.hpp"
#include "leangrad/core/symbolic.hpp"

namespace leangrad {

namespace detail {
struct GeneratorAccess;
}

/// A counter-based source of random numbers (Philox 4x32-10).
///
/// Its state is a seed and a counter. Each call that draws from it advances the counter by a few
/// steps, whatever values it draws, so a copy repeats the same draws. Give each thread its own.
class Generator {
 public:
  /// @param seed Equal seeds give equal draws.
  /// @param options The dtype and the device of draws for which nothing else gives one.
  explicit Generator(std::uint64_t seed, const TensorOptions& options = {})
      : seed_(seed), dtype_(options.dtype.value_or(f64)), device_(options.device) {}

  /// The seed.
  /// @throws TapeError If this generator is an argument of a function that is being compiled.
  std::uint64_t seed() const;
  /// The counter: how many steps it has advanced.
  /// @throws TapeError If this generator is an argument of a function that is being compiled.
  std::uint64_t calls() const;
  /// Advances the counter, in constant time. One call of rand() or randn() is one step.
  void discard(std::uint64_t calls) noexcept { calls_ += calls; }

  /// The default dtype of its draws.
  DType dtype() const noexcept { return dtype_; }
  /// Where its draws live. If that is the CPU, they follow a DeviceScope.
  Device device() const noexcept { return device_; }

 private:
  friend struct detail::GeneratorAccess;

  std::uint64_t script_ = detail::current_script();  // In whose recording it was made.
  int argument_ = -1;                                // Which of that script's it stands for.
  std::uint64_t seed_;
  std::uint64_t calls_ = 0;
  DType dtype_;
  Device device_;
};

/// Independent uniform draws from `[0, 1)`, by default in the generator's dtype.
/// @throws TypeError If the dtype is not f32 or f64.
/// @throws TapeError If a compiled function has captured `generator`, and not taken it as an
///   argument.
Tensor rand(Generator& generator, const Shape& shape, const TensorOptions& options = {});

/// Independent normal draws with mean 0 and variance 1. It takes and throws what rand() does.
Tensor randn(Generator& generator, const Shape& shape, const TensorOptions& options = {});

}  // namespace leangrad
