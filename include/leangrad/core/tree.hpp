/// @file
/// Trees: structs and containers of tensors, which transforms and optimisers take as one argument.
///
/// @code
/// struct Layer { lg::Tensor w, b; LEANGRAD_FIELDS(w, b); };
/// struct Net { std::vector<Layer> layers; lg::Tensor scale; LEANGRAD_FIELDS(layers, scale); };
///
/// Net slope = lg::grad(loss)(net, x);
/// net = lg::tree_map([](auto p, auto g) { return p - 0.1 * g; }, net, slope);
/// @endcode
///
/// The *leaves* of a tree are its tensors, in the order of the fields and elements. Its *structure*
/// is the sizes of its vectors, the keys of its maps, and which of its optionals have a value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "leangrad/core/tree_walk.hpp"

/// Makes a struct a leangrad::Tree. Write it anywhere inside the struct, with the names of any
/// number of its members. The struct must be copyable, and stays an aggregate if it was one.
///
/// Derivatives are taken for the `f32` and `f64` tensors in these fields. In a gradient, their
/// other tensors are undefined, and their numbers and all unlisted members are copies.
#define LEANGRAD_FIELDS(...)                                             \
  friend struct ::leangrad::detail::Fields;                              \
  static constexpr const char* leangrad_names() { return #__VA_ARGS__; } \
  auto leangrad_fields() { return ::std::tie(__VA_ARGS__); }

namespace leangrad {

/// A Tensor, a struct with LEANGRAD_FIELDS, or a vector, array, tuple, pair, optional or ordered
/// map with trees in it.
template <class T>
concept Tree = detail::holds_tensor<T> &&
    (std::same_as<T, Tensor> || detail::HasFields<T> || detail::Sequence<T> ||
     detail::Optional<T> || detail::Tuple<T>);

namespace detail {

template <class T>
concept FlatTree = std::same_as<T, Tensor> || std::same_as<T, std::vector<Tensor>>;
template <class T>
concept StructTree = Tree<T> && holds_tensor<T, true>;

std::vector<Tensor> leaves_of(const TreeRef& tree);
void replace_leaves(const char* operation, const TreeRef& tree, std::span<const Tensor> leaves);

/// The leaves that a transform does not skip. Those of listed fields are the tree's *variables*.
std::vector<Tensor> variables_of(const TreeRef& tree);
void replace_variables(const TreeRef& tree, std::span<const Tensor> variables);

/// The values that a walk reports. Throws TypeError if a part is opaque.
using Outline = std::vector<std::int64_t>;
Outline outline_of(const char* operation, const TreeRef& tree);

/// Throws ShapeError, with the `requirement` and the place, unless the tree has this outline.
void require_outline(const char* operation, const char* requirement, const TreeRef& tree,
                     const Outline& outline);

/// The leaves of `tree` where `like` has variables. Each is undefined, or has that one's shape.
std::vector<Tensor> leaves_matching(const char* operation, const char* requirement,
                                    const TreeRef& tree, const TreeRef& like);

std::vector<std::size_t> take_leaves(const TreeRef& tree, std::vector<Tensor>* leaves,
                                     bool only_defined);
void put_leaves(const TreeRef& tree, std::span<Tensor> leaves,
                std::span<const std::size_t> absent = {});

/// A tree without its leaves, from which others like it are made. Those that are skipped stay
/// undefined.
template <class T, Reach R = Reach::all>
class Skeleton {
 public:
  /// Appends the leaves to `leaves`, unless that is null.
  explicit Skeleton(T tree, std::vector<Tensor>* leaves = nullptr, bool only_defined = false)
      : tree_(std::move(tree)), absent_(take_leaves(tree_ref<R>(tree_), leaves, only_defined)) {}

  /// The tree with the first of these leaves, which it takes.
  T with(std::span<Tensor> leaves) const {
    T tree = tree_;
    put_leaves(tree_ref<R>(tree), leaves, absent_);
    return tree;
  }
  T with(std::vector<Tensor>&& leaves) const { return with(std::span(leaves)); }

 private:
  T tree_;
  std::vector<std::size_t> absent_;  // The positions of the leaves that stay undefined.
};

/// Makes gradients and tangents, from one tensor for each variable.
template <class T>
using Derivatives = Skeleton<T, Reach::listed>;

}  // namespace detail

/// The leaves of a tree, with those that are undefined or not floating-point.
/// @param tree Any Tree.
template <Tree T>
std::vector<Tensor> tree_leaves(const T& tree) try {
  if constexpr (detail::FlatTree<T>) {
    return {tree};
  } else {
    return detail::leaves_of(detail::tree_ref(tree));
  }
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("tree_leaves");
}

/// The leaves of several trees, one after another.
/// @param trees As from `std::tie`.
template <class... Trees>
requires detail::holds_reference<std::tuple<Trees...>> std::vector<Tensor> tree_leaves(
    const std::tuple<Trees...>& trees) {
  return leangrad::tree_leaves(std::tuple<std::remove_cvref_t<Trees>...>(trees));
}

/// A copy of a tree with other leaves: the inverse of tree_leaves().
/// @param like The tree that gives the structure and all that is not a leaf.
/// @param leaves One for each of its leaves, of any shapes. Undefined ones may follow, as they
///   do in ValueAndGrad::grads for arguments that were not differentiated.
/// @throws ShapeError if there are too few or too many.
template <Tree T>
T tree_unflatten(const T& like, const std::vector<Tensor>& leaves) try {
  T tree = like;
  detail::replace_leaves("tree_unflatten", detail::tree_ref(tree), leaves);
  return tree;
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("tree_unflatten");
}

/// A copy of a tree in which each leaf `x` is `f(x, others...)`.
/// @param f Takes one tensor from each tree, and returns a tensor. Where any of those is undefined,
///   as the gradient of an integer is, it is not called and the leaf stays.
/// @param tree The tree to copy.
/// @param others Further trees of the same type.
/// @throws ShapeError if their structures differ.
template <class F, Tree T, std::same_as<T>... Others>
T tree_map(F&& f, const T& tree, const Others&... others) try {
  using namespace detail;
  (require_outline("tree_map", "the trees must have one structure", tree_ref(others),
                   outline_of("tree_map", tree_ref(tree))),
   ...);
  std::vector<Tensor> leaves = leangrad::tree_leaves(tree);
  [&](const auto&... lists) {
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if ((leaves[i].defined() && ... && lists[i].defined()))
        leaves[i] = f(std::as_const(leaves[i]), lists[i]...);
    }
  }(leangrad::tree_leaves(others)...);
  return leangrad::tree_unflatten(tree, leaves);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("tree_map");
}

}  // namespace leangrad
