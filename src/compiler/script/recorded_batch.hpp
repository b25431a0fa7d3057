#pragma once

#include <vector>

#include "autodiff/tape/batch.hpp"
#include "compiler/run/batch_runner.hpp"

namespace leangrad::detail {

/// A batch whose bodies are recorded as scripts.
///
/// The first body throws TapeError if it does what a later one could not repeat, or what no script
/// can hold. Its caller then falls back to a loop.
class RecordedBatch final : public MappedBatch {
 public:
  using MappedBatch::MappedBatch;

  std::vector<BatchStream> streams;  // Of the generators that are arguments.

 private:
  std::vector<Tensor> record_and_run(const BatchRegion& region, const Body& body) override;

  bool is_first_body_ = true;
};

[[noreturn]] void throw_unrecordable();

/// What stands in for a batch: calls `function` on each member's tensors, and stacks the results.
std::vector<Tensor> loop_over_members(
    const char* name, std::int64_t members, const std::vector<Tensor>& tensors,
    const std::vector<bool>& is_mapped,
    const std::function<std::vector<Tensor>(std::int64_t member, std::vector<Tensor>)>& function);

}  // namespace leangrad::detail
