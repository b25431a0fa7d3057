/// @file
/// An account of every byte that a tape holds for its backward pass.
/// @code
/// lg::Tape tape;
/// const lg::Tensor w = tape.watch(lg::eye(100));
/// const lg::Scope scope("layer");
/// const lg::Tensor y = lg::relu(lg::matmul(w, w));
/// std::cout << tape.memory().by_operation();
/// @endcode
#pragma once

#include <cstddef>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "leangrad/core/device.hpp"
#include "leangrad/core/shape.hpp"

namespace leangrad {

/// The bytes that some tape entries hold.
struct MemoryUse {
  /// The pullback closures, with the metadata that they point to.
  std::size_t closure_bytes = 0;
  /// Distinct storage. A buffer that several entries hold is counted for the oldest.
  std::size_t saved_bytes = 0;
  /// The part of `saved_bytes` that nothing but this tape holds.
  std::size_t exclusive_bytes = 0;
  /// What contiguous copies of the saved tensors would take.
  std::size_t logical_bytes = 0;
  /// The rest of the heap that the tape alone holds: its links and types, the headers of the saved
  /// tensors, and what the allocators add to each block. A total includes the tape itself and the
  /// records of the watched tensors, which have no rows.
  std::size_t record_bytes = 0;
  /// How many of the saved tensors are kept as formulas, and computed again when they are needed.
  /// They count in `logical_bytes`, and the tensors that they are computed from in `saved_bytes`.
  std::size_t formulas = 0;

  /// Adds each figure.
  MemoryUse& operator+=(const MemoryUse& other);
};

/// One tape entry, or a group of them.
struct MemoryRow : MemoryUse {
  std::string name;         ///< The operation. It is empty in a group of one scope.
  std::string scope;        ///< The enclosing Scope names, joined by `/`.
  std::size_t entries = 1;  ///< How many entries it stands for.
  /// The shape of its result, or of the first of several. A scope has none, and another group only
  /// if its entries agree.
  std::optional<Shape> shape = {};
  /// With TapeOptions::locations, the `file:line` that called it, or the function's name if that
  /// code was compiled without `-g`. It is empty if unknown, or if a group's entries differ.
  std::string location = {};
};

/// The storage that a tape holds on one device. Closures and records are always on the host.
struct DeviceUse {
  Device device;                    ///< Which one.
  std::size_t saved_bytes = 0;      ///< Its part of MemoryUse::saved_bytes.
  std::size_t exclusive_bytes = 0;  ///< Its part of MemoryUse::exclusive_bytes.
};

/// The storage at one moment of the forward or the backward pass.
struct MemorySample {
  std::size_t step = 0;        ///< The operations and pullbacks that have run before it.
  bool is_backward = false;    ///< Which pass it belongs to.
  std::size_t live_bytes = 0;  ///< All live storage of all devices, on the tape or not.
  std::map<std::string, std::size_t> saved_bytes;  ///< The part that each operation holds.
};

/// What a tape holds: the totals, and a row for each recorded operation. Tape::memory() gives one.
struct MemoryReport : MemoryUse {
  std::vector<MemoryRow> rows;          ///< One for each operation on the tape, largest first.
  std::vector<MemorySample> timeline;   ///< Empty unless the tape was asked to keep one.
  std::vector<DeviceUse> devices = {};  ///< One for each device that holds any of its storage.

  /// What one device holds, which may be nothing.
  DeviceUse on(Device device) const;

  /// The same totals, with one row for each name of an operation.
  MemoryReport by_operation() const;
  /// The same totals, with one row for each scope.
  MemoryReport by_scope() const;
  /// The same totals, with one row for each MemoryRow::location. Its name lists the operations.
  MemoryReport by_location() const;

  /// Every field, as a JSON object. In a name, bytes that are not UTF-8 become U+FFFD.
  std::string to_json() const;
  /// A self-contained SVG chart of the timeline, with the largest rows below it.
  /// @throws TapeError If there is none. Set TapeOptions::timeline to get one.
  std::string to_svg() const;
};

/// Prints a table with one line for each row, then the totals, and each device's if one is a GPU.
std::ostream& operator<<(std::ostream& out, const MemoryReport& report);

/// Names the operations that this thread records while it lives, for memory reports. Scopes nest.
class Scope {
 public:
  /// @param name It follows the names of the enclosing scopes, as in `encoder/attention`.
  explicit Scope(std::string_view name);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  // Tape entries share the path. Only this holds the pointer to it.
  std::shared_ptr<const std::shared_ptr<const std::string>> token_;
};

}  // namespace leangrad
