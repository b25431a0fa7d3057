#include "cuda/runtime/libraries.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "kernel/evaluate.hpp"

namespace leangrad::detail::gpu {

cublasHandle_t LibraryQueue::blas() const {
  if (stream.blas == nullptr) {
    const Cublas& api = cublas(operation);
    make_room();
    cublasHandle_t made = nullptr;
    check(api.cublasCreate(&made));
    check(api.cublasSetStream(made, stream.handle()));
    stream.blas = made;
  }
  return stream.blas;
}

cusolverDnHandle_t LibraryQueue::solver() const {
  if (stream.solver == nullptr) {
    const Cusolver& api = cusolver(operation);
    make_room();
    cusolverDnHandle_t made = nullptr;
    check(api.cusolverDnCreate(&made));
    check(api.cusolverDnSetStream(made, stream.handle()));
    stream.solver = made;
  }
  return stream.solver;
}

cusolverDnParams_t LibraryQueue::solver_params() const {
  if (stream.solver_params == nullptr)
    check(cusolver(operation).cusolverDnCreateParams(&stream.solver_params));
  return stream.solver_params;
}

gesvdjInfo_t LibraryQueue::jacobi_params() const {
  if (stream.jacobi_params == nullptr)
    check(cusolver(operation).cusolverDnCreateGesvdjInfo(&stream.jacobi_params));
  return stream.jacobi_params;
}

Queue::Scratch<char*> LibraryQueue::addresses(const View& array, Space<1> members, Index first,
                                              Index count) const {
  for (auto& stride : members.strides) stride[0] *= static_cast<Index>(element_size(array.dtype));
  Scratch<char*> list = scratch<char*>(count);
  for_each(count, ListAddresses{list.data(), elements_of<char>(array), members, first});
  return list;
}

std::optional<Stored> storage_of(const View& matrices) {
  for (const bool is_row_major : {true, false}) {
    const int inner = is_row_major ? -1 : -2;
    const int outer = is_row_major ? -2 : -1;
    const Index length = matrices.shape[inner];
    const Index leading = matrices.shape[outer] == 1 ? length : matrices.strides[outer];
    if ((length == 1 || matrices.strides[inner] == 1) && leading >= length)
      return Stored{is_row_major, leading};
  }
  return std::nullopt;
}

Tensor readable_matrices(const char* operation, const View& matrices) {
  const bool runs_forward = std::ranges::min(matrices.strides) >= 0;
  if (runs_forward && storage_of(matrices))
    return make_view(matrices, matrices.shape, matrices.strides);
  Shape distinct = distinct_shape(matrices);
  for (const int axis : {-2, -1}) distinct[axis] = matrices.shape[axis];
  const Tensor copy =
      materialise(operation, *Access::view(make_view(matrices, distinct, matrices.strides)));
  return broadcast_view(*Access::view(copy), matrices.shape);
}

int as_int(const char* operation, Index size) {
  if (size > INT32_MAX)
    fail<ShapeError>(operation, "on a GPU this size must be below 2^31, got ", size);
  return static_cast<int>(size);
}

}  // namespace leangrad::detail::gpu
