/// @file
/// Runs scalar code, which is generic in its number type, as one differentiable tensor operation.
/// @code
/// auto product = [](const auto& v) { return v[0] * v[1]; };
/// lg::Tensor y = lg::apply_scalar<std::vector>(product, lg::tensor({2.0, 3.0}));
/// @endcode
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

/// Runs scalar code as one tensor operation, as in `apply_scalar<std::vector>(f, x)`.
///
/// The tape keeps the Jacobian if that is small, and otherwise the recorded scalar operations. For
/// a second derivative a copy of `f` runs again, with Dual, so whatever it refers to must then be
/// alive.
/// @param f It gets a `Vector<Real>` for each tensor, with the elements in row-major order, and
///   returns a number, a vector or a matrix.
/// @param x,more Tensors of any shapes, on the CPU.
/// @return A tensor of rank 0, 1 or 2. It is computed in f64, and is f32 if that is the widest
///   dtype of the inputs.
/// @throws TypeError If a tensor is on a GPU.
/// @throws TapeError From a third derivative. Also from a second, if `f` takes only Real, or if
///   what it refers to has changed its result or its derivatives.
template <template <class...> class Vector, class F, std::same_as<Tensor>... More>
Tensor apply_scalar(F f, const Tensor& x, const More&... more) {
  const std::array inputs{x, more...};
  if (detail::is_recorded(inputs)) detail::note_kept(f);
  using Bound = detail::BoundFunction<Vector, F, 1 + sizeof...(More)>;
  return detail::run_scalar(std::make_shared<Bound>(std::move(f), inputs), inputs);
}

}  // namespace leangrad
