/// @file
/// Parameter types that take integers of any type.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "leangrad/core/shape.hpp"

namespace leangrad {

namespace detail {

struct AnyInteger {
  template <Integer T>
  AnyInteger(T given) : value(to_int64(given)) {}
  std::int64_t value;
};

/// As the first member of an options struct, it keeps a braced list from being read as options.
struct NamedOnly {
  explicit NamedOnly(int /*unused*/) {}
};

}  // namespace detail

/// A list of integers of any length, from braces or from any container.
class Integers : public std::vector<std::int64_t> {
 public:
  /// An empty list.
  Integers() = default;

  /// From integers of any types.
  Integers(std::initializer_list<detail::AnyInteger> list) {
    for (const detail::AnyInteger each : list) push_back(each.value);
  }

  /// From a container of integers.
  template <detail::IntegerList List>
  Integers(const List& list) {
    for (const auto each : list) push_back(detail::to_int64(each));
  }
};

}  // namespace leangrad
