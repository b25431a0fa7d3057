/// @file
/// Random numbers that are the same for any number of threads.
#pragma once

#include <cstdint>

#include "leangrad/core/creation.hpp"
#include "leangrad/core/symbolic.hpp"

namespace leangrad {

namespace detail {
struct GeneratorAccess;
}

/// A counter-based source of random numbers (Philox 4x32-10). Each call that draws from it
/// advances it by a few steps, which never depend on the values drawn. A copy repeats the same
/// draws.
class Generator {
 public:
  /// Starts the sequence for `seed`. `options` apply to draws that nothing else gives a type.
  explicit Generator(std::uint64_t seed, const TensorOptions& options = {})
      : seed_(seed), dtype_(options.dtype.value_or(f64)), device_(options.device) {}

  /// The seed. A compiled function cannot read that of an argument.
  std::uint64_t seed() const;
  /// How many steps it has advanced, which such a function cannot read either.
  std::uint64_t calls() const;
  /// Skips as many steps.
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

/// Uniform draws from [0, 1).
Tensor rand(Generator& generator, const Shape& shape, const TensorOptions& options = {});

/// Standard normal draws.
Tensor randn(Generator& generator, const Shape& shape, const TensorOptions& options = {});

}  // namespace leangrad
