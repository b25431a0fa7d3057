/// @file
/// Joins tensors into one vector, for methods that know only one. Nothing here is public.
#pragma once

#include <vector>

#include "leangrad/autodiff/project_to.hpp"

namespace leangrad::detail {

/// Both directions are differentiable. The vector has the widest of the dtypes.
class Ravel {
 public:
  /// Throws TypeError unless there are some, and all are floating-point.
  Ravel(const char* operation, const std::vector<Tensor>& like);

  /// Throws ShapeError, which names them `what`, unless they have the shapes of `like`.
  Tensor join(const char* what, const std::vector<Tensor>& tensors) const;
  std::vector<Tensor> split(const Tensor& vector) const;

 private:
  const char* operation_;
  std::vector<ProjectTo> parts_;
  DType dtype_ = f32;
};

}  // namespace leangrad::detail
