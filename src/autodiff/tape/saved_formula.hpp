// A saved buffer that a tape keeps as a program and its sources, and how a pullback reads it.
#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/memory/weak_storage.hpp"
#include "core/small_vector.hpp"
#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

struct Holding;

/// What computes one buffer again, and the holdings that stand for windows on it.
struct SavedFormula {
  struct Input {
    Holding* source;  // Null for a number.
    Scalar number;
  };

  /// A holding that stands for a window on it. That has elements only during a backward pass.
  struct Use {
    StorageWindow window;
    std::size_t number;  // The least is that of the use that a pass reaches last.
  };

  std::shared_ptr<const Program> program;
  int work;  // In multiplications for each element.
  Shape shape;
  DType dtype;
  Device device;
  Shared<WeakStorage> result;  // While something else keeps that, there is nothing to compute.
  std::vector<Input> inputs = {};
  Holding* sources = nullptr;  // A list of its own in the ledger.
  std::unordered_map<Holding*, Use> uses = {};
  std::size_t uses_made = 0;

  /// The inputs of the program. If they are expiring, its result may overwrite a source.
  SmallVector<Argument> arguments(bool are_expiring = false) const;

  /// Whether computing it inside the kernel of each use would cost much more than doing so once.
  bool is_worth_sharing() const;
};

/// The formula that a holding stands for, or null.
SavedFormula* formula_of(Holding& holding);

/// The shape of what a holding stands for, whether or not it has its elements.
Shape saved_shape(Holding& holding);

/// Gives a holding its elements, if it is a formula that has none. If the formula has several more
/// uses, the last of them gets its elements too, and so keeps them for those between.
void rebuild(const char* operation, Holding& holding);

/// Takes the elements from each formula in a list.
void drop_rebuilt(Holding* list) noexcept;

}  // namespace leangrad::detail
