// Holds the tensors that pullbacks save, and decides which of them to copy out of their buffers.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

struct Holding;

/// What one tape holds of one large buffer: views that pin it, or else copies of its parts.
struct BufferAccount {
  struct Window {
    std::int64_t offset;
    Strides strides;
    bool operator==(const Window&) const = default;
  };

  std::uint64_t content_id = 0;
  std::size_t pins = 0;
  std::size_t copied_bytes = 0;
  std::unordered_map<Holding*, Window> copies = {};
  Holding* last_copy = nullptr;
};

/// One saved tensor, in its entry's list.
struct Holding {
  Tensor tensor;
  Holding* next = nullptr;
  BufferAccount* account = nullptr;  // Null for a small buffer.
};

/// Whether booleans may be held as packed bits, which only a kernel can read.
enum class Packing : bool { never, allowed };

class Ledger {
 public:
  /// Puts a holding for `x` at the front of `list`.
  Tensor& hold(const char* operation, Tensor x, Packing packing, Holding*& list);

  /// Frees a whole list.
  void release(Holding* list) noexcept;

  /// The storage that holding `view` would take, if nothing else of its buffer were held.
  static std::size_t cost(const View& view, Packing packing);

 private:
  static void copy(const char* operation, Holding& holding, DType dtype);
  static void pin(Holding& holding);

  std::unordered_map<std::uint64_t, BufferAccount> accounts_;
};

}  // namespace leangrad::detail
