#include "leangrad/interop/host.hpp"

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "core/memory/storage.hpp"

namespace leangrad::detail {

HostMatrix host_matrix(const char* operation, const Tensor& x) {
  const View& view = view_of(operation, x);
  const int rank = view.shape.rank();
  if (rank > 2) fail<ShapeError>(operation, "the rank must be at most 2, got shape ", view.shape);
  require_readable(operation, Access::tape_ref(x));
  require_elements(operation, view);
  return {view.data, rank > 0 ? view.shape[0] : 1, rank > 1 ? view.shape[1] : 1,
          rank > 0 ? view.strides[0] : 1, rank > 1 ? view.strides[1] : 1};
}

void require_mappable(const char* operation, const Tensor& x, DType dtype) {
  require_host(operation, x.device());
  if (x.dtype() != dtype)
    fail<TypeError>(operation, "the dtype must be ", dtype, ", got ", x.dtype());
}

}  // namespace leangrad::detail
