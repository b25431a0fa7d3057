/// @file
/// A sum over many rows, in memory that does not grow with them.
///
/// @code
/// auto terms = [](const lg::Tensor& rows, const lg::Tensor& w) {
///   return lg::sum(lg::softplus(lg::matmul(rows, w)));
/// };
/// lg::Tensor loss = lg::tiled_sum(terms, x, w);  // the tape holds only the gradient for w
/// @endcode
#pragma once

#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/transforms/checkpoint.hpp"

namespace leangrad {

namespace detail {

/// The first `cut` of the inputs have the rows.
Tensor run_tiled_sum(const Replay& terms, const CallInputs& inputs, std::size_t cut);

template <class F, class X, class... Arguments>
Tensor call_tiled(F& terms, const X& x, Arguments&&... arguments) {
  CallInputs inputs;
  const Replay replay = inputs.bind(
      [&terms]<class... Given>(Frame& /*frame*/, Given&&... given) {
        static_assert(std::is_invocable_r_v<Tensor, F&, Given...>,
                      "leangrad: the function of tiled_sum must take some rows and the other "
                      "arguments, and return a Tensor.");
        return std::vector<Tensor>(1, std::invoke(terms, std::forward<Given>(given)...));
      },
      x, arguments...);
  return run_tiled_sum(replay, inputs, variables_of(tree_ref<Reach::all>(x)).size());
}

}  // namespace detail

/// `terms(x, arguments...)`, computed as the sum of `terms(rows, arguments...)` over tiles: runs of
/// consecutive rows of `x`.
///
/// Each tile's gradient is taken at once, so only one tile's buffers are alive at a time, and the
/// tape keeps only the gradients. The first tiles are small, and are measured. Later ones take
/// about 1 MB, or a few times the gradients of `arguments` if that is more. On a GPU they are
/// larger. Their sizes do not depend on the number of threads.
///
/// Derivatives of every order are right, but an outer tape keeps the work of all the tiles. While
/// compile() records, `terms` is called once, on all of `x`.
/// @param terms Gives a tensor of rank 0, which must be a sum over the rows that it gets. It is not
///   called after this returns. With no rows, it is called once on the empty `x`.
/// @param x A tensor, or a vector or any other Tree of them. All are cut along their first axis.
/// @param arguments Passed to every call: tensors and numbers, alone or in containers and structs,
///   and `Generator&`. Each tile makes draws of its own, which tracking does not change.
/// @throws ShapeError If `x` has no tensor, one of rank 0, or two of different lengths; or if
///   `terms` gives a result of another rank.
/// @throws TypeError If that result is boolean.
/// @throws TapeError If `terms` captures a tracked tensor, which must be an argument instead.
template <class F, class X = std::vector<Tensor>, class... Arguments>
Tensor tiled_sum(F&& terms, const X& x, Arguments&&... arguments) try {
  using namespace detail;
  [[maybe_unused]] constexpr bool convert = converts_numbers<F&, X, Arguments...>();
  [[maybe_unused]] const TensorOptions type = type_for_numbers(x, arguments...);
  return call_tiled(terms, x, hold_argument<convert>(std::forward<Arguments>(arguments), type)...);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("tiled_sum");
}

}  // namespace leangrad
