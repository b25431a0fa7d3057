/// @file
/// Takes any result of a compiled function apart, and puts it together. Nothing here is public.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/ops/call.hpp"

namespace leangrad::detail {

struct AnyMember {
  template <class T>
  operator T() const;
};

/// Calls `visit` on the tensors and numbers in `x`. A vector's size counts as a number.
template <class T, class Visit>
void visit_parts(T& x, Visit& visit) {
  const auto each = [&](auto&... parts) { (visit_parts(parts, visit), ...); };
  if constexpr (Is<T, Tensor> || Number<T> || std::is_enum_v<T>) {
    visit(x);
  } else if constexpr (requires { x.resize(0); }) {
    std::size_t size = x.size();
    visit(size);
    x.resize(size);
    for (auto& part : x) visit_parts(part, visit);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(each, x);
  } else {
    using A = AnyMember;
    static_assert(
        std::is_aggregate_v<T> &&
            !requires {
              T{A(), A(), A(), A(), A()};
            },
        "leangrad: a compiled function returns tensors and numbers, alone or in vectors, tuples "
        "and structs of up to four members.");
    if constexpr (requires { T{A(), A(), A(), A()}; }) {
      auto& [a, b, c, d] = x;
      each(a, b, c, d);
    } else if constexpr (requires { T{A(), A(), A()}; }) {
      auto& [a, b, c] = x;
      each(a, b, c);
    } else if constexpr (requires { T{A(), A()}; }) {
      auto& [a, b] = x;
      each(a, b);
    } else {
      auto& [a] = x;
      each(a);
    }
  }
}

/// The tensors that are defined. The outline gets the numbers, and which tensors those are.
template <class Result>
std::vector<Tensor> take_apart(Result result, std::vector<std::int64_t>& outline) {
  std::vector<Tensor> tensors;
  auto visit = [&]<class T>(T& part) {
    std::int64_t& entry = outline.emplace_back(0);
    if constexpr (Is<T, Tensor>) {
      entry = part.defined() ? 1 : 0;
      if (part.defined()) tensors.push_back(std::move(part));
    } else {
      static_assert(sizeof(T) <= sizeof entry);
      std::memcpy(&entry, &part, sizeof(T));
    }
  };
  visit_parts(result, visit);
  return tensors;
}

template <class Result>
void put_together(void* result, std::span<Tensor> tensors, std::span<const std::int64_t> outline) {
  auto visit = [next = tensors.begin(), entry = outline.begin()]<class T>(T& part) mutable {
    if constexpr (Is<T, Tensor>) {
      if (*entry++ != 0) part = std::move(*next++);
    } else {
      std::memcpy(&part, &*entry++, sizeof(T));
    }
  };
  visit_parts(*static_cast<Result*>(result), visit);
}

}  // namespace leangrad::detail
