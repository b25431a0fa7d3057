#include "leangrad/core/tensor.hpp"

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/copies.hpp"
#include "core/memory/storage.hpp"

namespace leangrad {

std::int64_t Tensor::size(std::int64_t axis) const {
  const Shape& sizes = view("size").shape;
  return sizes[detail::checked_axis("size", axis, sizes.rank())];
}

std::size_t Tensor::storage_bytes() const { return view("storage_bytes").storage->bytes; }

namespace detail {

void throw_undefined(const char* operation) {
  fail<TypeError>(operation,
                  "a tensor must be defined, got one that is default-constructed, moved from, or a "
                  "cotangent that stands for zero");
}

void throw_does_not_fit(const char* operation, std::int64_t value) {
  fail<DomainError>(operation, "a value must fit the integer type that is asked for, got ", value);
}

void require_one_element(const char* operation, const Tensor& x) {
  if (view_of(operation, x).numel != 1) {
    fail<ShapeError>(operation, "the tensor must have one element, got shape ", x.shape());
  }
}

void read_elements(const char* operation, const Tensor& x, DType dtype, void* out) {
  const View& view = view_of(operation, x);
  require_readable(operation, Access::tape_ref(x));
  if (view.numel == 0) return;
  require_elements(operation, view);
  if (view.device != cpu()) {
    if (view.contiguous && view.dtype == dtype)
      return device_memory(operation, view.device).download(operation, view, out);
    return read_elements(operation, on_host(operation, view), dtype, out);
  }
  with_element_type(view.dtype, [&]<class From>(From) {
    with_element_type(dtype, [&]<class To>(To) {
      const From* from = data_of<From>(x);
      To* to = static_cast<To*>(out);
      for_each_offset(view.shape, view.strides,
                      [&](std::int64_t offset) { *to++ = convert<To>(operation, from[offset]); });
    });
  });
}

}  // namespace detail
}  // namespace leangrad
