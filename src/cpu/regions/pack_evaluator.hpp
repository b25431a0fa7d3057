// Computes a program for a bundle of packs.
#pragma once

#include <span>
#include <vector>

#include "cpu/jit/bundle.hpp"
#include "cpu/pointwise/code.hpp"
#include "kernel/region_compiler.hpp"

namespace leangrad::detail {

/// About how many instructions some steps take for one pack.
std::int64_t instructions_for(std::span<const KernelCall> steps);

/// Where the operands of a bundle come from and go to.
class PackOperands {
 public:
  virtual Bundle read(std::size_t input) = 0;
  /// `positions` count from the input's element, and go up to `last`.
  virtual Bundle look_up(std::size_t input, const Bundle& positions, std::int32_t last) = 0;
  virtual void write(std::size_t output, const Bundle& values) = 0;

 protected:
  ~PackOperands() = default;
};

/// `counts` are the lanes that each pack uses.
void evaluate_packs(const RegionStep& kernel, const Code& code, std::span<const int> counts,
                    BodyBuilder& build, PackOperands& operands);

}  // namespace leangrad::detail
