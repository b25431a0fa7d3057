// The ways to differentiate a pointwise program, each with its own set of things to save.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernel/program.hpp"

namespace leangrad::detail {

struct CapturePlan {
  /// A value that the backward pass reads.
  struct Kept {
    enum class Kind : std::uint8_t {
      input,
      output,
      bits,     // A predicate, which is one more output of `forward`.
      partial,  // So is this: the derivative of the only output for one input.
    };
    Kind kind;
    std::size_t index;  // Which input or output of `forward`.

    bool operator==(const Kept&) const = default;
  };

  /// An input whose gradient is a cotangent, unchanged.
  struct Alias {
    std::size_t input;
    std::size_t output;
  };

  std::vector<Kept> kept;
  std::vector<Alias> aliases;
  std::vector<std::size_t> computed;  // The other inputs that need a gradient.

  /// The program with its residuals as more outputs, or null if there are none.
  std::unique_ptr<const Program> forward;

  /// From the kept values, then the cotangents of `seeds`, to the gradients of `computed`.
  /// It is null if nothing is computed, or if the kept values are the partials of `computed`.
  std::unique_ptr<const Program> backward;
  std::vector<std::size_t> seeds;

  /// From a kept partial and the cotangent to a gradient. It is null if that is just their mul0.
  std::unique_ptr<const Program> scale = nullptr;

  bool keeps_partials() const { return backward == nullptr && !computed.empty(); }
};

struct CapturePlans {
  /// Those that do less work come first.
  std::vector<CapturePlan> plans;

  /// The last may keep partials that are only copies of inputs. It can win only if they are summed.
  bool last_needs_a_sum = false;
};

/// The plans for the gradients of the `needed` inputs from the `differentiable` outputs.
const CapturePlans& capture_plans(const Program& program, OperandSet needed,
                                  OperandSet differentiable);

}  // namespace leangrad::detail
