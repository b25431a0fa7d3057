/// @file
/// Trees: tensors and numbers, alone or in containers and structs. The tensors are the leaves.
#pragma once

#include <bit>
#include <span>
#include <tuple>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// What a walk over a tree reports, in order.
struct TreeVisitor {
  virtual void leaf(Tensor& x) = 0;
  /// The bits of a number, or the size of a container.
  virtual void value(std::int64_t /*bits*/) {}
};

struct AnyMember {
  template <class T>
  operator T() const;
};

template <class T>
void walk(T& x, TreeVisitor& visitor) {
  using A = AnyMember;
  [[maybe_unused]] const auto each = [&](auto&... parts) { (walk(parts, visitor), ...); };
  if constexpr (std::same_as<T, Tensor>) {
    visitor.leaf(x);
  } else if constexpr (std::floating_point<T>) {
    visitor.value(std::bit_cast<std::int64_t>(static_cast<double>(x)));
  } else if constexpr (Number<T> || std::is_enum_v<T>) {
    visitor.value(static_cast<std::int64_t>(x));
  } else if constexpr (requires { x.resize(0); }) {
    visitor.value(std::ssize(x));
    for (auto& part : x) walk(part, visitor);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(each, x);
  } else if constexpr (requires { T{A(), A(), A(), A()}; }) {
    auto& [a, b, c, d] = x;
    each(a, b, c, d);
  } else if constexpr (requires { T{A(), A(), A()}; }) {
    auto& [a, b, c] = x;
    each(a, b, c);
  } else if constexpr (requires { T{A(), A()}; }) {
    auto& [a, b] = x;
    each(a, b);
  } else {
    static_assert(std::is_aggregate_v<T>, "leangrad: this is not a tree of tensors and numbers.");
    auto& [a] = x;
    each(a);
  }
}

/// A tree without its type. Only a visitor that changes nothing may walk a constant one.
struct TreeRef {
  void* tree = nullptr;
  void (*walker)(void* tree, TreeVisitor& visitor) = nullptr;

  void accept(TreeVisitor& visitor) const { walker(tree, visitor); }
};

template <class T>
TreeRef tree_ref(const T& tree) {
  return {const_cast<T*>(&tree), [](void* x, TreeVisitor& v) { walk(*static_cast<T*>(x), v); }};
}

std::vector<Tensor> leaves_of(TreeRef tree);
std::vector<std::size_t> take_leaves(TreeRef tree, std::vector<Tensor>* leaves, bool only_defined);
void put_leaves(TreeRef tree, std::span<Tensor> leaves, std::span<const std::size_t> absent = {});

template <class T>
std::vector<Tensor> tree_leaves(const T& tree) {
  return leaves_of(tree_ref(tree));
}

/// A tree without its leaves, from which others like it are made.
template <class T>
class Skeleton {
 public:
  /// Appends the leaves to `leaves`, unless that is null.
  explicit Skeleton(T tree, std::vector<Tensor>* leaves = nullptr, bool only_defined = false)
      : tree_(std::move(tree)), absent_(take_leaves(tree_ref(tree_), leaves, only_defined)) {}

  /// The tree with the first of these leaves, which it takes.
  T with(std::span<Tensor> leaves) const {
    T tree = tree_;
    put_leaves(tree_ref(tree), leaves, absent_);
    return tree;
  }
  T with(std::vector<Tensor>&& leaves) const { return with(std::span(leaves)); }

 private:
  T tree_;
  std::vector<std::size_t> absent_;  // The positions of the leaves that stay undefined.
};

}  // namespace leangrad::detail
