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

  bool has_run_ = false;
};

}  // namespace leangrad::detail
