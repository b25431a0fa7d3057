#include "cpu/generated_loop.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <string_view>

#include <sys/mman.h>

#include "cpu/avx2_assembler.hpp"

namespace leangrad::detail {
namespace {

// UndefinedBehaviorSanitizer reads the bytes before a function that is called through a pointer.
constexpr std::size_t entry_offset = 64;

// The pages are never writable and executable at once. Gives null if the system refuses.
void* map_executable(std::span<const std::uint8_t> code) {
  const std::size_t bytes = entry_offset + code.size();
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::ranges::copy(code, static_cast<std::uint8_t*>(pages) + entry_offset);
  if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0) return pages;
  munmap(pages, bytes);
  return nullptr;
}

bool system_allows_code() {
  void* pages = map_executable({});
  return pages != nullptr && munmap(pages, entry_offset) == 0;
}

bool is_set_to(const char* variable, std::string_view value) {
  const char* setting = std::getenv(variable);
  return setting != nullptr && setting == value;
}

}  // namespace

bool GeneratedLoop::is_available() {
  static const bool available = !is_set_to("LEANGRAD_GENERATE_CODE", "0") &&
                                !is_set_to("LEANGRAD_ISA", "baseline") && can_assemble_avx2() &&
                                system_allows_code();
  return available;
}

GeneratedLoop::GeneratedLoop(const LoopBody& body, DType dtype) {
  const std::vector<std::uint8_t> code = assemble_avx2(body, dtype);
  bytes_ = entry_offset + code.size();
  pages_ = map_executable(code);
  if (pages_ == nullptr) throw std::bad_alloc();
}

GeneratedLoop::~GeneratedLoop() { munmap(pages_, bytes_); }

void GeneratedLoop::operator()(const LoopOperands& operands, std::size_t n) const {
  using Entry = void (*)(const LoopOperands*, std::size_t);
  reinterpret_cast<Entry>(static_cast<std::byte*>(pages_) + entry_offset)(&operands, n);
}

const GeneratedLoop* loop_of(const Program& program, std::size_t run, const LoopForm& form) try {
  const std::uint64_t variant =
      4 * run + (form.dtype == f64 ? 2 : 0) + (form.has_ordinary_factors ? 1 : 0);
  const Program::Key key{form.uniform.to_ullong() << StepRun::most_reads | form.bytes.to_ullong(),
                         variant << StepRun::most_steps | form.summed.to_ullong()};
  return &program.derived<GeneratedLoop>(key, [&] {
    const Runs& runs = runs_of(program);
    return GeneratedLoop(loop_body(runs.code, runs.runs[run], form), form.dtype);
  });
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace leangrad::detail
