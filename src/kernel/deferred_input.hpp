// An input of a launch that has no buffer: the CPU backend computes each stretch as it comes to it.
#pragma once

#include <cstdint>
#include <span>

#include "core/memory/storage.hpp"
#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

/// To a launch it is a contiguous array, so loops, tasks and sums are those that it would have with
/// the array itself. It must have the launch's dtype and number of elements, no output of the
/// launch may overwrite an input, and nothing may be recording.
class DeferredInput : public Storage {
 public:
  /// The only output of `program` over `space`, seen in `seen_as`. It borrows its arguments, none
  /// of which may be packed bits.
  DeferredInput(const Program& program, const Shape& space, std::span<const Argument> inputs,
                DType result, const Shape& seen_as);

  /// The deferred input that `view` is, or null. The launch must have elements, since then no
  /// other input lacks an address.
  static const DeferredInput* of(const View* view) {
    return view != nullptr && view->data == nullptr ? static_cast<const DeferredInput*>(view)
                                                    : nullptr;
  }

  /// Writes the elements [begin, end), in row-major order, to the start of `to`.
  void compute(const char* operation, std::int64_t begin, std::int64_t end, const View& to) const;

 private:
  const Program& program_;
  const Shape& space_;
  std::span<const Argument> inputs_;
};

}  // namespace leangrad::detail
