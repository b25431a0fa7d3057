// Machine code that this process has made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace leangrad::detail {

class Executable {
 public:
  /// Whether this build, processor and system allow it, and the user has not turned it off.
  static bool is_available();

  /// Throws std::bad_alloc if the system refuses the pages.
  explicit Executable(std::span<const std::uint8_t> code);
  Executable(const Executable&) = delete;
  ~Executable();

  template <class Function>
  Function* function_at(std::size_t offset) const {
    return reinterpret_cast<Function*>(static_cast<std::byte*>(pages_) + first_offset + offset);
  }

  /// UndefinedBehaviorSanitizer reads the bytes before a function that is called through a pointer.
  static constexpr std::size_t first_offset = 64;

 private:
  void* pages_;
  std::size_t bytes_;
};

}  // namespace leangrad::detail
