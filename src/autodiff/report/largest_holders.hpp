// What OutOfMemory says of the tapes.
#pragma once

#include <iosfwd>
#include <utility>

#include "leangrad/core/device.hpp"

namespace leangrad::detail {

class Recording;

/// Names the operations that have saved the most on a device, on the tapes that this thread is
/// recording or sweeping. It allocates one list, and prints nothing if that fails.
void print_largest_holders(std::ostream& out, Device device);

/// While it lives, a closed tape counts as one that this thread is sweeping.
struct SweptTape {
  explicit SweptTape(const Recording& swept) noexcept
      : recording(swept), outer(std::exchange(innermost, this)) {}
  ~SweptTape() { innermost = outer; }
  SweptTape(const SweptTape&) = delete;
  SweptTape& operator=(const SweptTape&) = delete;

  const Recording& recording;
  const SweptTape* outer;

  static inline constinit thread_local const SweptTape* innermost = nullptr;
};

}  // namespace leangrad::detail
