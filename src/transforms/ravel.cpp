#include "leangrad/transforms/ravel.hpp"

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {

Ravel::Ravel(const char* operation, const std::vector<Tensor>& like) : operation_(operation) {
  if (like.empty()) fail<TypeError>(operation, "it needs at least one f32 or f64 tensor, got none");
  for (const Tensor& x : like) {
    if (!is_floating_point(view_of(operation, x).dtype))
      fail<TypeError>(operation, "tensor ", parts_.size(), " must be f32 or f64, got ", x.dtype());
    if (x.dtype() == f64) dtype_ = f64;
    parts_.emplace_back(x);
  }
}

Tensor Ravel::join(const char* what, const std::vector<Tensor>& tensors) const {
  if (tensors.size() != parts_.size())
    fail<ShapeError>(operation_, what, " must have ", parts_.size(), " tensors, got ",
                     tensors.size());
  std::vector<Tensor> pieces;
  for (const Tensor& x : tensors) {
    if (const Shape shape = parts_[pieces.size()].shape(); view_of(operation_, x).shape != shape) {
      fail<ShapeError>(operation_, "tensor ", pieces.size(), " of ", what, " must have shape ",
                       shape, ", got ", x.shape());
    }
    pieces.push_back(cast(reshape(x, x.numel()), dtype_));
  }
  return cat(pieces);
}

std::vector<Tensor> Ravel::split(const Tensor& vector) const {
  std::vector<Tensor> tensors;
  std::int64_t begin = 0;
  for (const ProjectTo& part : parts_) {
    const std::int64_t end = begin + numel_of(part.shape());
    tensors.push_back(cast(reshape(slice(vector, 0, begin, end), part.shape()), part.dtype()));
    begin = end;
  }
  return tensors;
}

}  // namespace leangrad::detail
