// How a large tensor was computed, so that a tape can save that in place of its elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/layout.hpp"
#include "core/memory/weak_storage.hpp"
#include "kernel/evaluate.hpp"

namespace leangrad::detail {

/// A smaller tensor has no lineage, and is never saved as a formula.
inline constexpr std::size_t least_formula_bytes = 64'000;

/// The most work in one formula, in multiplications for each element. It allows for two of the
/// dearer functions, such as tanh, and the arithmetic around them.
inline constexpr int most_formula_work = 56;

/// While one lives, the thread's tensors get no lineage, and its tapes store what they save.
class FormulasOff {
 public:
  FormulasOff() = default;
  ~FormulasOff() { are_off_ = before_; }
  FormulasOff(const FormulasOff&) = delete;
  FormulasOff& operator=(const FormulasOff&) = delete;

  static bool is_active() { return are_off_; }

 private:
  static inline constinit thread_local bool are_off_ = false;
  bool before_ = std::exchange(are_off_, true);
};

/// They are also off while a script is recorded, since the compiler decides what to compute twice.
bool are_formulas_on();

/// The instructions behind one output of a program, as they are launched.
struct OutputGraph : Subgraph {
  int work = 0;
  bool has_function = false;  // Such as exp, and not only arithmetic.
};

/// One result of one pointwise call. It refers to all tensors weakly.
struct Derivation {
  struct Operand {
    Shared<WeakStorage> source;  // Null for a number.
    StorageWindow window;
    Scalar number;
    /// With its buffer, so that the buffer's own derivation can replace it.
    bool is_aligned = false;
  };

  const WeakStorage* result = nullptr;  // Kept by its buffer, or by a reader in the lineage.
  const OutputGraph* code = nullptr;
  std::shared_ptr<const Program> owner;  // Of the code, unless that lasts for ever.
  DType dtype = f64;                     // What it computes in.
  std::int64_t height = 0;               // Above that of each derivation that it reads.
  std::vector<Operand> operands;         // One for each input of the code.
};

/// The derivation of a buffer, and then the nearest of those that led to it, readers first. Each
/// buffer has its own short list, so that a chain of any length holds no long history.
struct Lineage {
  static constexpr std::size_t most_steps = 12;
  std::vector<std::shared_ptr<const Derivation>> steps;
};

/// The position in `steps` of the derivation that can replace an operand of `reader`, or its size.
std::size_t producer_of(const Derivation::Operand& operand, const Derivation& reader,
                        std::span<const std::shared_ptr<const Derivation>> steps);

/// The lineage of a buffer that the caller holds, or null.
inline const Lineage* lineage_of(const Storage& storage) {
  const WeakStorage* weak = storage.weak.load(std::memory_order_acquire);
  return weak != nullptr ? weak->lineage.get() : nullptr;
}

/// The part of evaluate_with_lineage() that a small call does not reach.
void evaluate_large(const Call& call, std::span<Tensor> outputs);

/// As evaluate(). While a tape of this thread is open, large results also get their lineage.
inline void evaluate_with_lineage(const Call& call, std::span<Tensor> outputs) {
  if (static_cast<std::size_t>(numel_of(call.space)) < least_formula_bytes / sizeof(double))
    return evaluate(call, outputs);
  evaluate_large(call, outputs);
}

}  // namespace leangrad::detail
