// Runs one member's script for a whole batch, by giving each step one more parallel axis. The steps
// go through launch() and run_on_views(), so a recorder outside gets them as it would any others.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// A generator that the members draw from, one after another, as they would in a loop.
struct BatchStream {
  RandomStream first;
  std::uint64_t calls_for_each = 0;
};

/// The script's results, each stacked or else summed.
std::vector<Tensor> run_batched(const Script& script, std::int64_t members,
                                const std::vector<bool>& is_summed,
                                std::span<const BatchStream> streams);

}  // namespace leangrad::detail
