/// @file
/// The one walk over a tree, from which all flattening follows. Nothing here is public.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>

#include "leangrad/core/members.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// The way to what LEANGRAD_FIELDS declares, which may be private.
struct Fields {
  template <class T>
  static auto names() -> decltype(T::leangrad_names()) {
    return T::leangrad_names();
  }
  template <class T>
  static auto of(T& x) {
    return x.leangrad_fields();
  }
};

template <class T>
concept HasFields = requires {
  Fields::names<T>();
};

/// Whether `T` is a struct with fields, or a template such as a container or a pointer with one
/// inside. A tensor counts too, unless `OnlyStructs`.
template <class T, bool OnlyStructs = false>
inline constexpr bool holds_tensor = HasFields<T> || (!OnlyStructs && std::is_same_v<T, Tensor>);
template <template <class...> class Holder, class... Held, bool OnlyStructs>
inline constexpr bool holds_tensor<Holder<Held...>, OnlyStructs> =
    HasFields<Holder<Held...>> || (holds_tensor<std::remove_cv_t<Held>, OnlyStructs> || ...);
template <template <class, std::size_t> class Holder, class Held, std::size_t Size,
          bool OnlyStructs>
inline constexpr bool holds_tensor<Holder<Held, Size>, OnlyStructs> =
    HasFields<Holder<Held, Size>> || holds_tensor<std::remove_cv_t<Held>, OnlyStructs>;
template <class Held, std::size_t Size, bool OnlyStructs>
inline constexpr bool holds_tensor<Held[Size], OnlyStructs> = holds_tensor<Held, OnlyStructs>;

/// A range that owns its elements, unlike a span. Most show it by passing their constness on.
template <class T>
concept OwnsElements = std::same_as<T, Shape> || requires(T& x) {
  x.resize(0);
} || !std::same_as<decltype(std::ranges::begin(std::declval<T&>())),
                   decltype(std::ranges::begin(std::declval<const T&>()))>;

/// Copies of a hash table need not have one order.
template <class T>
concept Sequence = requires(const T& x) {
  std::ranges::ssize(x);
  std::ranges::begin(x);
}
&&OwnsElements<T> && !requires { typename T::hasher; };

/// Any other may have more state than its elements.
template <class T>
concept StandardSequence = std::is_array_v<T> || std::same_as<T, Shape> || requires {
  typename T::allocator_type;
} || requires {
  std::tuple_size<T>::value;
};

template <class T>
concept Optional = requires(T& x) {
  x.has_value();
  x.reset();
  *x;
};

template <class T>
inline constexpr bool holds_reference = false;
template <template <class...> class Holder, class... Held>
inline constexpr bool holds_reference<Holder<Held...>> = (std::is_reference_v<Held> || ...);

template <class T>
concept Tuple = requires {
  std::tuple_size<T>::value;
}
&&!holds_reference<T>;

/// Where a part is in its tree.
struct Path {
  const Path* parent = nullptr;  // Null for the whole tree.
  const char* names = nullptr;   // Of a struct's members, between commas. Null in a container.
  std::size_t index = 0;

  bool is_in_struct() const { return names != nullptr || (parent && parent->is_in_struct()); }
};

/// What a walk reports, in order. Two trees of one type with the same values have the same
/// structure.
class TreeVisitor {
 public:
  virtual void leaf(Tensor& x, const Path& path) = 0;
  /// The bits of a number.
  virtual void value(std::int64_t /*bits*/, const Path& /*path*/) {}
  virtual void size(std::int64_t size, const Path& path) { value(size, path); }
  /// A pointer to data, which can change while the pointer does not.
  virtual void pointer(std::intptr_t address, const Path& path) { value(address, path); }
  /// Something that can be copied, but not looked into.
  virtual void opaque(const Path& /*path*/) {}

 protected:
  ~TreeVisitor() = default;
};

/// How far a walk goes.
enum class Reach : std::uint8_t {
  /// The tensors of listed fields, and the sizes and keys around them. Derivatives are for those.
  listed,
  /// All that a function could read, since a replay must not miss any of it.
  all,
  /// The same within a struct with fields, which may hold anything.
  all_in_struct,
};

template <Reach R, class T>
void walk(T& x, TreeVisitor& visitor, const Path& path);

[[noreturn]] void throw_not_a_member(const Path& path);

/// Whether members of this total size leave no room for another, but in the padding at the end.
template <class T, std::size_t Bytes>
constexpr bool is_filled_by() {
  if constexpr (Bytes >= sizeof(T)) {
    return true;
  } else {
    struct Padded {
      [[no_unique_address]] T x;
      char padding[sizeof(T) - Bytes];
    };
    return sizeof(Padded) == sizeof(T);
  }
}

template <Reach R, class T, class... Listed>
void walk_struct(T& x, TreeVisitor& visitor, const Path& path, Listed&... listed) {
  constexpr Reach inside = R == Reach::listed ? R : Reach::all_in_struct;
  const auto address = [](auto& part) {
    return reinterpret_cast<std::uintptr_t>(std::addressof(part));
  };
  Path at{&path, Fields::names<T>()};
  [[maybe_unused]] const auto walk_field = [&](auto& field) {
    // Otherwise a copy of the struct would share it with the original.
    if (address(field) - address(x) >= sizeof(T)) throw_not_a_member(at);
    detail::walk<inside>(field, visitor, at);
  };
  ((walk_field(listed), ++at.index), ...);

  if constexpr (R != Reach::listed) {
    if constexpr (!is_filled_by<T, (sizeof(Listed) + ... + 0)>() &&
                  !TakesValues<T, sizeof...(Listed)>) {
      if constexpr (count_members<T>() == 0) visitor.opaque(path);
      at = {&path, ""};
      const auto walk_unlisted = [&](auto& member) {
        if (((address(member) != address(listed)) && ...))
          detail::walk<inside>(member, visitor, at);
      };
      with_members(x, [&](auto&... members) { ((walk_unlisted(members), ++at.index), ...); });
    }
  }
}

template <Reach R, class T>
void walk_sequence(T& x, TreeVisitor& visitor, const Path& path) {
  visitor.size(std::ranges::ssize(x), path);
  Path at{&path};
  for (auto&& part : x) {
    if constexpr (requires { typename T::mapped_type; }) {
      detail::walk<Reach::all_in_struct>(part.first, visitor, {&at, "key"});
      detail::walk<R>(part.second, visitor, at);
    } else if constexpr (requires { x.flip(); }) {  // The elements of a vector<bool> are proxies.
      visitor.value(static_cast<bool>(part), at);
    } else {
      detail::walk<R>(part, visitor, at);
    }
    ++at.index;
  }
}

template <Reach R, class T>
void walk(T& x, TreeVisitor& visitor, const Path& path) {
  using Plain = std::remove_const_t<T>;
  constexpr bool is_stuck = std::is_const_v<T> && holds_tensor<Plain>;  // It cannot be replaced.
  if constexpr (R == Reach::listed && !holds_tensor<Plain>) {
    return;
  } else if constexpr (std::same_as<T, Tensor>) {
    visitor.leaf(x, path);
  } else if constexpr (Number<T> || std::is_enum_v<T>) {
    if constexpr (std::floating_point<T>) {
      visitor.value(std::bit_cast<std::int64_t>(static_cast<double>(x)), path);
    } else {
      visitor.value(static_cast<std::int64_t>(x), path);
    }
    if constexpr (sizeof(T) > sizeof(std::int64_t)) visitor.opaque(path);
  } else if constexpr (std::is_pointer_v<T> && std::is_function_v<std::remove_pointer_t<T>>) {
    visitor.value(reinterpret_cast<std::intptr_t>(x), path);
  } else if constexpr (std::is_pointer_v<T> && R == Reach::all_in_struct) {
    visitor.pointer(reinterpret_cast<std::intptr_t>(x), path);
  } else if constexpr (!is_stuck && HasFields<Plain>) {
    std::apply([&](auto&... listed) { walk_struct<R>(x, visitor, path, listed...); },
               Fields::of(x));
  } else if constexpr (!is_stuck && Sequence<Plain>) {
    walk_sequence<R>(x, visitor, path);
    if constexpr (R != Reach::listed && !StandardSequence<Plain>) visitor.opaque(path);
  } else if constexpr (!is_stuck && Optional<Plain>) {
    visitor.value(x.has_value(), path);
    if (x.has_value()) detail::walk<R>(*x, visitor, path);
  } else if constexpr (!is_stuck && Tuple<Plain>) {
    [[maybe_unused]] Path at{&path};
    std::apply([&](auto&... parts) { ((detail::walk<R>(parts, visitor, at), ++at.index), ...); },
               x);
  } else if constexpr (R != Reach::listed && count_members<Plain>() > 0) {
    Path at{&path, ""};
    with_members(x,
                 [&](auto&... parts) { ((detail::walk<R>(parts, visitor, at), ++at.index), ...); });
  } else if constexpr (!std::is_empty_v<T>) {
    static_assert(R != Reach::listed,
                  "leangrad: a tree holds its tensors by value and not const, in vectors, arrays, "
                  "tuples, optionals, ordered maps and structs with LEANGRAD_FIELDS.");
    static_assert(R != Reach::all,
                  "leangrad: a replayed function takes Generator&, and takes and returns tensors "
                  "and numbers, alone or in containers and structs.");
    visitor.opaque(path);
  }
}

/// A tree without its type. A visitor must not change one that is constant.
struct TreeRef {
  void* tree = nullptr;
  void (*walker)(void* tree, TreeVisitor& visitor) = nullptr;
  Reach reach = Reach::listed;

  void accept(TreeVisitor& visitor) const { walker(tree, visitor); }

  /// Whether a transform leaves this leaf out. A struct may hold tensors that are undefined, and
  /// ones that have no derivative. Anywhere else they are the caller's mistake.
  bool skips(const Tensor& x, const Path& path) const {
    const bool is_usable = x.defined() && (reach != Reach::listed || is_floating_point(x.dtype()));
    return !is_usable && path.is_in_struct();
  }
};

template <Reach R = Reach::listed, class T>
TreeRef tree_ref(const T& tree) {
  const auto walker = [](void* x, TreeVisitor& visitor) {
    detail::walk<R>(*static_cast<T*>(x), visitor, {});
  };
  return {const_cast<T*>(std::addressof(tree)), walker, R};
}

/// Calls `f(leaf, path)` on each.
template <class F>
void for_each_leaf(const TreeRef& tree, F f) {
  struct Visitor final : TreeVisitor {
    explicit Visitor(F& given) : use(given) {}
    void leaf(Tensor& x, const Path& path) override { use(x, path); }
    F& use;
  } visitor(f);
  tree.accept(visitor);
}

}  // namespace leangrad::detail
