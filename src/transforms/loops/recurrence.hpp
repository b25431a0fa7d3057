// scan_over() inside compile(), where its step is recorded once, as the body of a sequence.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "leangrad/transforms/scan.hpp"

namespace leangrad::detail {

/// The inputs of a loop are its states, then the tensors that it takes rows of, then parameters.
struct LoopSizes {
  std::size_t states, sequences;
  std::int64_t steps;
};

/// The results of run_scan_over(), unless no plan is being recorded, or the step is not the same
/// work for every row.
std::optional<std::vector<Tensor>> try_as_sequence(const Replay& step, const CallInputs& inputs,
                                                   const LoopSizes& sizes,
                                                   const ScanOptions& options);

}  // namespace leangrad::detail
