// The outputs of a loop's steps, each written to its row as soon as it is made.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

class StackedOutputs {
 public:
  /// `is_recorded` says that the loop's inputs are stand-ins.
  StackedOutputs(const char* name, std::int64_t steps, bool is_recorded)
      : name_(name), steps_(steps), is_recorded_(is_recorded) {}

  /// Throws ShapeError or TypeError if they differ in type from those of step 0.
  void write(std::int64_t step, std::span<const Tensor> outputs);

  const std::vector<Tensor>& stacks() const { return stacks_; }

 private:
  const char* name_;
  std::int64_t steps_;
  bool is_recorded_;
  std::vector<Tensor> stacks_;
};

/// Throws ShapeError or TypeError unless a step has kept the type of `what`.
void require_same_type(const char* name, const char* what, const Tensor& before,
                       const Tensor& after, std::int64_t step);

/// Throws OutOfMemory if the budget of a loop is under the least that it needs.
void require_budget(const char* name, std::size_t least, std::size_t budget, bool has_outputs);

}  // namespace leangrad::detail
