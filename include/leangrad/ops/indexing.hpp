/// @file
/// Reading and adding at positions that a tensor gives.
///
/// Indices are i64 tensors, and any other dtype throws TypeError. They may repeat, and then their
/// gradients add up. An index that is negative or too large throws ShapeError, which names it.
/// @code
/// const lg::Tensor effects = lg::tensor({0.1, 0.2, 0.3});
/// const lg::Tensor group = lg::tensor(std::vector<int>{2, 0, 2, 1});
/// lg::Tensor by_row = lg::index_select(effects, 0, group);         // 0.3, 0.1, 0.3, 0.2
/// lg::Tensor counts = lg::index_add(lg::zeros(3), 0, group, 1.0);  // 1, 1, 2
/// @endcode
#pragma once

#include <cstdint>
#include <utility>

#include "leangrad/core/operand.hpp"

namespace leangrad {

namespace detail {

/// A function and its overload for a moved tensor. Unlike a set of overloads, it can still be
/// stored, passed to a template and used as a pointer to the first.
struct AddsAtIndices {
  template <class X>
  using Overload = Tensor(X x, std::int64_t axis, const Tensor& index, const Operand& source);

  Tensor operator()(const Tensor& x, std::int64_t axis, const Tensor& index,
                    const Operand& source) const {
    return copying(x, axis, index, source);
  }
  Tensor operator()(Tensor&& x, std::int64_t axis, const Tensor& index,
                    const Operand& source) const {
    return in_place(std::move(x), axis, index, source);
  }
  constexpr operator Overload<const Tensor&>&() const { return *copying; }
  constexpr Overload<const Tensor&>* operator&() const { return copying; }

  Overload<const Tensor&>* copying;
  Overload<Tensor&&>* in_place;
};

template <class X>
Tensor call_scatter_add(X x, std::int64_t axis, const Tensor& index, const Operand& source) {
  return scatter_add(std::forward<X>(x), axis, index, source);
}
template <class X>
Tensor call_index_add(X x, std::int64_t axis, const Tensor& index, const Operand& source) {
  return index_add(std::forward<X>(x), axis, index, source);
}

}  // namespace detail

/// Copies the chosen slices of one axis: for axis 0, `result[i] = x[index[i]]`.
/// @param x Of rank 1 or more. The result has the same rank.
/// @param axis In the result, its size is the number of indices.
/// @param index An i64 vector, or one index of rank 0.
/// @throws ShapeError If an index is negative or too large, or `index` has a higher rank.
/// @throws TypeError If `index` is not i64.
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index);

/// Picks one element for each index: for axis 1, `result[i][j] = x[i][index[i][j]]`.
/// @param x Of the same rank as `index`, and at least as large along every axis but `axis`.
/// @param axis The axis that the indices count along.
/// @param index In i64. The result has its shape.
/// @throws ShapeError If an index is negative or too large, or the shapes do not fit.
/// @throws TypeError If `index` is not i64.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);

/// The operations that add at indices. Spell them `lg::scatter_add` and `lg::index_add`.
///
/// Each is called as `(x, axis, index, source)`, and gives `x` with terms added. If `x` is a
/// temporary or is moved in, and nothing else holds its buffer, they are added in place:
/// @code
/// table = lg::index_add(std::move(table), 0, rows, update);  // no copy of the table
/// @endcode
/// A buffer that a copy, a view or a tape also holds, or that was adopted, is never overwritten. A
/// moved `x` is left undefined, unless the call throws, which leaves it as it was.
namespace additions {

/// The transpose of gather(): for axis 1, `x` after `x[i][index[i][j]] += source[i][j]`.
///
/// `index` is in i64, of the rank of `x`, and no larger than it along the other axes. Terms with
/// the same index add up. `source` is a number, or a tensor of that rank that is at least as large
/// as `index`.
/// @throws ShapeError If an index is negative or too large, or the shapes do not fit.
/// @throws TypeError If `index` is not i64.
inline constexpr detail::AddsAtIndices scatter_add{detail::call_scatter_add<const Tensor&>,
                                                   detail::call_scatter_add<Tensor&&>};

/// The transpose of index_select(): for axis 0, `x` after `x[index[i]] += source[i]`.
///
/// `index` is an i64 vector, or one index of rank 0. Slices with the same index add up. `source` is
/// a number, or a tensor of the shape that index_select() would give.
/// @throws ShapeError If an index is negative or too large, or the shapes do not fit.
/// @throws TypeError If `index` is not i64.
inline constexpr detail::AddsAtIndices index_add{detail::call_index_add<const Tensor&>,
                                                 detail::call_index_add<Tensor&&>};

}  // namespace additions
using namespace additions;

/// A vector of the elements where `mask` is true, in row-major order. It saves the mask as bits.
///
/// Its length depends on the mask's elements, so in a compiled function the mask must not depend on
/// the arguments. where() has no such limit.
/// @throws TypeError If `mask` is not boolean.
/// @throws ShapeError If it does not broadcast with `x`.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// An i64 tensor with a new last axis, which is 1 at each index and 0 elsewhere.
/// @param index In i64, of any shape.
/// @param num_classes The size of the new axis. -1 means one more than the largest index.
/// @throws ShapeError If an index is negative or too large, or there would be no class.
/// @throws TypeError If `index` is not i64.
Tensor one_hot(const Tensor& index, std::int64_t num_classes = -1);

}  // namespace leangrad
