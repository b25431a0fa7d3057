// Starting a kernel costs far more than a few elements do. So a backend may offer to turn a run of
// kernels on a few elements into one function, which hands values on in registers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernel/backend.hpp"

namespace leangrad::detail {

/// An operand of a small kernel. It lies at one of the base addresses that the function is given.
struct SmallArray {
  DType dtype = f64;
  const Strides* strides = nullptr;  // One for each axis of the space. It is null for a number.
  double number = 0;
  const std::byte* constant = nullptr;  // Its elements, if they never change.

  std::size_t buffer = 0;  // Tells it from others that have had the same address.
  std::uint16_t base = 0;
  std::int64_t base_bytes = 0;  // From the base to the buffer.
  std::int64_t offset = 0;      // From there to its first element.
  bool is_used_later = false;   // If not, it is never stored.
};

/// Each function uses base 0 as its own room, and sets the first byte there if a check has failed.
struct ScalarFunctions {
  using Function = void(std::byte* const* bases);

  std::vector<Function*> functions;
  std::size_t room = 0;  // In doubles.
  std::shared_ptr<const void> owner;
};

class ScalarCompiler {
 public:
  static constexpr std::int64_t most_elements = 256;

  /// Up to this many, softplus and sigmoid are inlined in f64, and may differ from a kernel's in a
  /// last bit.
  static constexpr std::int64_t most_inlined_logistic = 3;

  virtual ~ScalarCompiler() = default;

  /// Roughly the instructions for one element, or nothing if it cannot run this program.
  virtual std::optional<std::int64_t> work_for_each(const Program& program) const = 0;

  /// Appends a kernel that computes in `dtype`, which is f32 or f64, to the open function.
  virtual void add(const Program& program, DType dtype, const Shape& space, Fold fold,
                   std::span<const SmallArray> reads, std::span<const SmallArray> writes) = 0;
  virtual void end_function() = 0;

  virtual ScalarFunctions finish() = 0;
};

}  // namespace leangrad::detail
