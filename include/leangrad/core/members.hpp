/// @file
/// Finds the members of an aggregate that does not list them. Nothing here is public.
///
/// An aggregate has as many members as it takes initialisers, and a structured binding of that
/// length names them. A binding of the wrong length would not compile, so whatever would make the
/// count wrong is ruled out first.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

namespace leangrad::detail {

template <std::size_t Position>
struct AnyMember {
  template <class T>
  operator T() const;
};

struct AnyWithoutDefault {
  template <class T, std::enable_if_t<!std::is_default_constructible_v<T>, int> = 0>
  operator T() const;
};

template <class T>
struct AnyBaseOf {
  template <class Base, std::enable_if_t<std::is_base_of_v<Base, T>, int> = 0>
  operator Base() const;
};

/// Which lists of initialisers `T` takes. Each has `Before` values, one more item, and `After`.
template <class T, class Before, class After>
struct ListsFor;
template <class T, std::size_t... Before, std::size_t... After>
struct ListsFor<T, std::index_sequence<Before...>, std::index_sequence<After...>> {
  template <class Item>
  static constexpr bool with = requires {
    T{AnyMember<Before>()..., Item(), AnyMember<After>()...};
  };
  static constexpr bool with_empty_braces = requires {
    T{AnyMember<Before>()..., {}, AnyMember<After>()...};
  };
};
template <class T, std::size_t Before, std::size_t After = 0>
using Lists = ListsFor<T, std::make_index_sequence<Before>, std::make_index_sequence<After>>;

/// Whether `T` has no base, and takes `N` values at most. A built-in array takes several.
template <class T, std::size_t N>
concept TakesValues = (N > 0) && std::is_aggregate_v<T> &&
                      !std::is_union_v<T> && Lists<T, N - 1>::template with<AnyMember<0>> &&
                      !Lists<T, N>::template with<AnyMember<0>> && !Lists<T, N>::with_empty_braces
                      && !Lists<T, 0, N - 1>::template with<AnyBaseOf<T>>;

/// Empty braces stand for a whole member. If that is an array, the list has become too long.
template <class T, std::size_t N, std::size_t Position>
concept IsOneMemberAt = Lists<T, Position, N - 1 - Position>::with_empty_braces ||
    Lists<T, Position, N - 1 - Position>::template with<AnyWithoutDefault>;

template <class T, std::size_t... Position>
constexpr bool has_no_array(std::index_sequence<Position...> /*all*/) {
  return (IsOneMemberAt<T, sizeof...(Position), Position> && ...);
}

inline constexpr std::size_t most_members = 16;

/// It is 0 if they cannot be found.
template <class T, std::size_t N = 1>
constexpr std::size_t count_members() {
  if constexpr (N > most_members) {
    return 0;
  } else if constexpr (TakesValues<T, N>) {
    return has_no_array<T>(std::make_index_sequence<N>()) ? N : 0;
  } else {
    return count_members<T, N + 1>();
  }
}

/// Calls `use(members...)`.
template <class T, class Use>
void with_members(T& x, const Use& use) {
  constexpr std::size_t count = count_members<std::remove_const_t<T>>();
  /// @cond
#define LEANGRAD_BIND(n, ...)   \
  if constexpr (count == (n)) { \
    auto& [__VA_ARGS__] = x;    \
    use(__VA_ARGS__);           \
  }
  LEANGRAD_BIND(1, a)
  LEANGRAD_BIND(2, a, b)
  LEANGRAD_BIND(3, a, b, c)
  LEANGRAD_BIND(4, a, b, c, d)
  LEANGRAD_BIND(5, a, b, c, d, e)
  LEANGRAD_BIND(6, a, b, c, d, e, f)
  LEANGRAD_BIND(7, a, b, c, d, e, f, g)
  LEANGRAD_BIND(8, a, b, c, d, e, f, g, h)
  LEANGRAD_BIND(9, a, b, c, d, e, f, g, h, i)
  LEANGRAD_BIND(10, a, b, c, d, e, f, g, h, i, j)
  LEANGRAD_BIND(11, a, b, c, d, e, f, g, h, i, j, k)
  LEANGRAD_BIND(12, a, b, c, d, e, f, g, h, i, j, k, l)
  LEANGRAD_BIND(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  LEANGRAD_BIND(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  LEANGRAD_BIND(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  LEANGRAD_BIND(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef LEANGRAD_BIND
  /// @endcond
}

}  // namespace leangrad::detail
