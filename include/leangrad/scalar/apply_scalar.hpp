/// @file
/// Runs scalar code as one tensor operation.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/autodiff/apply.hpp"
#include "leangrad/scalar/container.hpp"

namespace leangrad {

namespace detail {

template <class T>
struct ScalarResult {
  Shape shape;
  std::vector<T> elements;
};

/// A user's function of the elements of all its tensors, one after the other.
class ScalarFunction {
 public:
  virtual ~ScalarFunction() = default;
  virtual ScalarResult<Real> call(std::span<const Real> x) = 0;
  virtual ScalarResult<Dual> call(std::span<const Dual> x) = 0;
  virtual std::size_t bytes() const = 0;
};

[[noreturn]] void throw_not_generic();

Tensor run_scalar(const std::shared_ptr<ScalarFunction>& function, std::span<const Tensor> inputs);

template <template <class...> class Vector, class F, std::size_t Arity>
class BoundFunction final : public ScalarFunction {
 public:
  BoundFunction(F f, const std::array<Tensor, Arity>& inputs) : f_(std::move(f)) {
    for (std::size_t i = 0; i < Arity; ++i) sizes_[i] = view_of("apply_scalar", inputs[i]).numel;
  }

  ScalarResult<Real> call(std::span<const Real> x) override { return run(x, positions); }

  ScalarResult<Dual> call(std::span<const Dual> x) override {
    if constexpr (takes<Dual>(positions)) {
      return run(x, positions);
    } else {
      throw_not_generic();
    }
  }

  std::size_t bytes() const override { return sizeof(*this); }

 private:
  static constexpr std::make_index_sequence<Arity> positions{};

  template <class T, std::size_t>
  using Argument = Vector<T>&;

  template <class T, std::size_t... I>
  static constexpr bool takes(std::index_sequence<I...> /*positions*/) {
    return std::is_invocable_v<F&, Argument<T, I>...>;
  }

  template <class T, std::size_t... I>
  ScalarResult<T> run(std::span<const T> x, std::index_sequence<I...> /*positions*/) {
    std::array<Vector<T>, Arity> arguments;
    for (std::size_t i = 0; i < Arity; x = x.subspan(sizes_[i++])) {
      fill("apply_scalar", "an argument", arguments[i], {sizes_[i], 1}, x.data());
    }
    const auto& y = f_(arguments[I]...);
    using Y = std::remove_cvref_t<decltype(y)>;
    if constexpr (std::is_convertible_v<Y, T>) {
      const T number = y;
      return {{}, {number}};
    } else {
      const auto [rows, columns] = matrix_size(y);
      return {Adapter<Y>::rank == 1 ? Shape(rows * columns) : Shape(rows, columns),
              flattened<T>(y)};
    }
  }

  F f_;
  std::array<std::size_t, Arity> sizes_;
};

}  // namespace detail

/// Calls `f` with a `Vector<Real>` for each tensor, which holds its elements in row-major order, as
/// in `apply_scalar<std::vector>(f, x)`. `f` returns a number, a vector or a matrix, and the result
/// has that rank. It computes in f64, and the result is f32 only if the inputs are.
///
/// The tape keeps the Jacobian if that is small, and otherwise the stream. For a second derivative
/// a copy of `f` runs again, with Dual, so whatever it refers to must then be alive. If that has
/// changed the result or its derivatives, it throws TapeError. So does a third derivative, and a
/// second if `f` takes only Real.
template <template <class...> class Vector, class F, std::same_as<Tensor>... More>
Tensor apply_scalar(F f, const Tensor& x, const More&... more) {
  const std::array inputs{x, more...};
  if (detail::is_recorded(inputs)) detail::note_kept(f);
  using Bound = detail::BoundFunction<Vector, F, 1 + sizeof...(More)>;
  return detail::run_scalar(std::make_shared<Bound>(std::move(f), inputs), inputs);
}

}  // namespace leangrad
