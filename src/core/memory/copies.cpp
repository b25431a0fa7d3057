#include "core/memory/copies.hpp"

#include <algorithm>
#include <cstring>

#include "core/elements.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

Tensor new_copy(const char* operation, const Shape& shape, DType dtype, Device device) {
  Tensor copy = allocate(operation, shape, dtype, device);
  count_as_live(operation, *Access::view(copy)->storage);
  return copy;
}

template <class T>
void fill_with(const char* operation, const View& to, T element) {
  if (to.device != cpu()) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &element, sizeof element);
    count_as_live(operation, *to.storage);
    return device_memory(operation, to.device).fill(operation, to, bits);
  }
  T* data = reinterpret_cast<T*>(to.data);
  if (to.contiguous) {
    std::fill_n(data, to.numel, element);
  } else {
    for (std::int64_t i = 0; i < to.numel; ++i) data[i * to.strides[0]] = element;
  }
}

}  // namespace

void copy_elements(const char* operation, const View& from, const View& to) {
  if (to.numel == 0) return;
  if (to.device != cpu()) {
    const Tensor source = on_host(operation, from);
    device_memory(operation, to.device).upload(operation, Access::view(source)->data, to);
  } else if (from.device != cpu()) {
    device_memory(operation, from.device).download(operation, from, to.data);
  } else {
    std::memcpy(to.data, from.data, bytes_for(to.numel, to.dtype));
  }
}

Tensor on_host(const char* operation, const View& view) {
  require_elements(operation, view);
  if (view.device == cpu()) return make_view(view, view.shape, view.strides);
  const Tensor distinct = distinct_view(view);
  const Tensor copy = new_copy(operation, distinct.shape(), view.dtype, cpu());
  if (view.numel != 0) {
    device_memory(operation, view.device)
        .download(operation, *Access::view(distinct), Access::view(copy)->data);
  }
  return broadcast_view(*Access::view(copy), view.shape);
}

std::optional<FoundInteger> first_outside(const char* operation, const View& view,
                                          std::int64_t end) {
  const Tensor list = on_host(operation, view);
  const Shape distinct = distinct_shape(view);
  const std::int64_t* values = data_of<std::int64_t>(list);
  std::optional<FoundInteger> found;
  std::int64_t position = 0;
  for_each_offset(distinct, list.strides(), [&](std::int64_t offset) {
    if ((values[offset] < 0 || values[offset] >= end) && !found)
      found = {values[offset], index_of(position, distinct)};
    ++position;
  });
  return found;
}

Tensor placed_on(const char* operation, const Tensor& x, Device device) {
  if (x.device() == device) return x;
  Tensor copy = new_copy(operation, x.shape(), x.dtype(), device);
  copy_elements(operation, *Access::view(x), *Access::view(copy));
  return copy;
}

void fill_elements(const char* operation, const View& to, Scalar value) {
  require_elements(operation, to);
  if (value.bits == 0 && to.contiguous && to.device == cpu()) {
    std::memset(to.data, 0, bytes_for(to.numel, to.dtype));
    return;
  }
  with_element_type(to.dtype, [&]<class T>(T) {
    fill_with(
        operation, to,
        value.dtype == f64 ? convert<T>(operation, value.real()) : static_cast<T>(value.bits));
  });
}

}  // namespace leangrad::detail
