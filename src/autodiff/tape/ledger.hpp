// Holds the tensors that pullbacks save, and decides for each whether to keep its buffer, a copy of
// its part of that, or a formula.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>

#include "autodiff/tape/saved_formula.hpp"
#include "core/memory/weak_storage.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// What one tape holds of one large buffer: views that pin it, or else copies of its parts and a
/// formula for the whole.
struct BufferAccount {
  std::uint64_t content_id = 0;
  std::size_t pins = 0;
  std::size_t copied_bytes = 0;
  std::unordered_map<Holding*, StorageWindow> copies = {};
  Holding* last_copy = nullptr;
  std::unique_ptr<SavedFormula> formula = {};
};

/// One saved tensor, in its entry's list.
struct Holding {
  Tensor tensor;
  Holding* next = nullptr;
  BufferAccount* account = nullptr;  // Null for a small buffer.

  /// Other elements, or none, with the same references into the outer tapes.
  void set_elements(Tensor elements) noexcept {
    Access::set_tape_ref(elements, Access::take_tape_ref(tensor));
    tensor = std::move(elements);
  }
};

/// Whether booleans may be held as packed bits, which only a kernel can read.
enum class Packing : bool { never, allowed };

class Ledger {
 public:
  /// Puts a holding for `x` at the front of `list`.
  Holding& hold(const char* operation, Tensor x, Packing packing, Holding*& list);

  /// The same, but as a formula if `x` has one that is worth it. The holding keeps the elements
  /// until drop_rebuilt().
  Holding& save(const char* operation, Tensor x, Packing packing, Holding*& list);

  /// Frees a whole list.
  void release(Holding* list) noexcept;

  bool has_formulas() const { return formulas_ > 0; }

  /// The storage that holding `view` would take, if nothing else of its buffer were held.
  static std::size_t cost(const View& view, Packing packing);

  /// The storage that holding all of `views` would add to what is held.
  std::size_t added_bytes(std::span<const View* const> views) const;

 private:
  const BufferAccount* account_of(const Storage& storage) const;
  void account_for(const char* operation, Holding& holding, Packing packing);
  bool try_formula(const char* operation, Holding& holding, Packing packing);
  void hold_sources(const char* operation, std::span<const Argument> inputs, SavedFormula& formula);
  void copy(const char* operation, Holding& holding, DType dtype);
  void pin(Holding& holding);
  void release_formula(BufferAccount& account) noexcept;

  std::unordered_map<std::uint64_t, BufferAccount> accounts_;
  std::size_t formulas_ = 0;
};

}  // namespace leangrad::detail
