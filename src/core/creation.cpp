#include "leangrad/core/creation.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/copies.hpp"
#include "core/memory/storage.hpp"

namespace leangrad {
namespace {

// A tensor whose element i, in row-major order, is element(i).
template <class F>
Tensor generate(const char* operation, const Shape& shape, DType dtype, Device device, F element) {
  Tensor result = detail::allocate(operation, shape, dtype, cpu());
  detail::count_as_live(operation, *detail::Access::view(result)->storage);
  const std::int64_t numel = result.numel();
  detail::with_element_type(dtype, [&]<class T>(T) {
    T* data = detail::data_of<T>(result);
    for (std::int64_t i = 0; i < numel; ++i) data[i] = detail::convert<T>(operation, element(i));
  });
  return device == cpu() ? result : detail::placed_on(operation, result, device);
}

template <class F>
Tensor generate(const char* operation, const Shape& shape, const TensorOptions& options,
                F element) {
  return generate(operation, shape, options.dtype.value_or(f64), options.device, element);
}

TensorOptions options_like(const char* operation, const Tensor& x) {
  const detail::View& view = detail::view_of(operation, x);
  return {.dtype = view.dtype, .device = view.device};
}

}  // namespace

Tensor tensor(const detail::Values& values, const Shape& shape, const TensorOptions& options) {
  const std::int64_t numel = detail::checked_numel("tensor", shape);
  if (static_cast<std::size_t>(numel) != values.count) {
    detail::fail<ShapeError>("tensor", "shape ", shape, " needs ", numel, " values, got ",
                             values.count);
  }
  return detail::with_element_type(values.dtype, [&]<class T>(T) {
    const T* data = static_cast<const T*>(values.data);
    return generate("tensor", shape, options.dtype.value_or(values.dtype), options.device,
                    [data](std::int64_t i) { return data[i]; });
  });
}

Tensor detail::full(const char* operation, const Shape& shape, Scalar value,
                    const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(value.dtype == boolean ? boolean : f64);
  Tensor result = allocate(operation, shape, dtype, options.device);
  const View& view = *Access::view(result);
  if (may_be_deferred(view)) {
    const Tensor element = full(operation, {}, value, {dtype, options.device});
    record_copy(operation, *Access::view(element), view);
    return result;
  }
  fill_elements(operation, view, value);
  view.storage->is_known_one = view.numel == 1 && value.real() == 1;
  return result;
}

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return detail::full("zeros", shape, detail::Scalar::of(0), options);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  return detail::full("ones", shape, detail::Scalar::of(1), options);
}

Tensor zeros_like(const Tensor& x) {
  const TensorOptions options = options_like("zeros_like", x);
  return zeros(x.shape(), options);
}

Tensor ones_like(const Tensor& x) {
  const TensorOptions options = options_like("ones_like", x);
  return ones(x.shape(), options);
}

Tensor detail::matrix(std::initializer_list<std::initializer_list<double>> rows,
                      const TensorOptions& options) {
  const std::size_t columns = rows.size() == 0 ? 0 : rows.begin()->size();
  std::vector<double> values;
  for (const auto& row : rows) {
    if (row.size() != columns) {
      fail<ShapeError>("tensor", "rows must have one length, got ", columns, " and ", row.size());
    }
    values.insert(values.end(), row);
  }
  return tensor(values, {rows.size(), columns}, options);
}

Tensor detail::eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options) {
  Tensor result = allocate("eye", {rows, columns}, options.dtype.value_or(f64), options.device);
  if (may_be_deferred(*Access::view(result))) {
    // Element (i, j) of a view with strides (-1, 1) depends on j - i alone.
    const Tensor diagonals =
        generate("eye", rows + columns - 1, options, [=](std::int64_t i) { return i == rows - 1; });
    const Tensor all = make_view(*Access::view(diagonals), {rows, columns}, {-1, 1}, rows - 1);
    record_copy("eye", *Access::view(all), *Access::view(result));
    return result;
  }
  fill_elements("eye", *Access::view(result), Scalar::of(0));
  const Tensor diagonal = make_view(*Access::view(result), std::min(rows, columns), columns + 1);
  fill_elements("eye", *Access::view(diagonal), Scalar::of(1));
  return result;
}

Tensor detail::arange(double begin, double end, double step, const TensorOptions& options) {
  if (!std::isfinite(begin) || !std::isfinite(end) || !std::isfinite(step) || step == 0) {
    detail::fail<DomainError>("arange",
                              "the bounds must be finite and the step finite and not 0, got ",
                              begin, " to ", end, " by ", step);
  }
  const double count = std::max(0.0, std::ceil((end - begin) / step));
  if (count >= 0x1p60) {
    detail::fail<ShapeError>("arange", "the element count must be below 2^60, but ", count,
                             " overflows");
  }
  const double reach = std::max(std::abs(begin), std::abs(end));
  if (options.dtype == i64 && reach > 0x1p53) {
    detail::fail<DomainError>("arange", "i64 bounds must be at most 2^53 in size to be exact, got ",
                              reach);
  }
  return generate("arange", static_cast<std::int64_t>(count), options,
                  [=](std::int64_t i) { return begin + static_cast<double>(i) * step; });
}

Tensor linspace(double first, double last, std::int64_t count, const TensorOptions& options) {
  if (!std::isfinite(first) || !std::isfinite(last)) {
    detail::fail<DomainError>("linspace", "the ends must be finite, got ", first, " and ", last);
  }
  // Halves cannot overflow. Each value is measured from its nearer end, so both ends are exact.
  const double half_step = (last / 2 - first / 2) / std::max(static_cast<double>(count) - 1, 1.0);
  return generate("linspace", count, options, [=](std::int64_t i) {
    return 2 * i < count ? first + static_cast<double>(2 * i) * half_step
                         : last - static_cast<double>(2 * (count - 1 - i)) * half_step;
  });
}

}  // namespace leangrad
