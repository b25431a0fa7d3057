#include "cpu/jit/executable.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <string_view>

#include <sys/mman.h>

#include "core/once.hpp"
#include "cpu/jit/functions.hpp"

namespace leangrad::detail {
namespace {

// The pages are never writable and executable at once. Gives null if the system refuses.
void* map_executable(std::span<const std::uint8_t> code) {
  const std::size_t bytes = Executable::first_offset + code.size();
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::ranges::copy(code, static_cast<std::uint8_t*>(pages) + Executable::first_offset);
  if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0) return pages;
  munmap(pages, bytes);
  return nullptr;
}

bool system_allows_code() {
  void* pages = map_executable({});
  return pages != nullptr && munmap(pages, Executable::first_offset) == 0;
}

bool is_set_to(const char* variable, std::string_view value) {
  const char* setting = std::getenv(variable);
  return setting != nullptr && setting == value;
}

}  // namespace

bool Executable::is_available() {
  return once([] {
    return !is_set_to("LEANGRAD_GENERATE_CODE", "0") && !is_set_to("LEANGRAD_ISA", "baseline") &&
           can_assemble() && system_allows_code();
  });
}

Executable::Executable(std::span<const std::uint8_t> code)
    : pages_(map_executable(code)), bytes_(first_offset + code.size()) {
  if (pages_ == nullptr) throw std::bad_alloc();
}

Executable::~Executable() { munmap(pages_, bytes_); }

}  // namespace leangrad::detail
