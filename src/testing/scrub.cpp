// A dangling capture usually finds the old bytes, and passes. Here it finds zeros.
#include <array>
#include <cstddef>

#include "testing/trial.hpp"

namespace leangrad::detail {
namespace {

// The backward pass stays within the gap, so it does not write over the zeros below.
constexpr std::size_t gap_bytes = std::size_t{256} << 10;
constexpr std::size_t scrubbed_bytes = std::size_t{128} << 10;

void keep(void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

[[gnu::noinline, gnu::no_sanitize_address]] void zero_the_stack() {
  std::array<std::byte, scrubbed_bytes> zeros = {};
  keep(zeros.data());
}

[[gnu::noinline, gnu::no_sanitize_address]] Tensors call_below_gap(const testing::TensorFunction& f,
                                                                   const Tensors& arguments) {
  std::array<std::byte, gap_bytes> gap;
  keep(gap.data());
  Tensors results = f(arguments);
  zero_the_stack();
  keep(gap.data());
  return results;
}

}  // namespace

Recorded record_and_scrub(const testing::TensorFunction& f, Tensors arguments,
                          const std::vector<bool>& watched) {
  Tape tape;
  Tensors sources;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (watched[i]) arguments[i] = sources.emplace_back(tape.watch(arguments[i]));
  }
  Tensors results = call_below_gap(f, arguments);
  Pullback pullback = tape.pullback(results, sources);
  return {std::move(results), std::move(pullback)};
}

}  // namespace leangrad::detail
