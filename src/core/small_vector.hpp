// The list type for operands and axes, which are almost always few.
#pragma once

#include <cstddef>
#include <span>

#include <boost/container/small_vector.hpp>

namespace leangrad::detail {

template <class T, std::size_t Inline = 8>
using SmallVector = boost::container::small_vector<T, Inline>;

// Boost's iterators do not declare themselves contiguous, so std::span needs this help.
template <class List>
auto span_of(List& list) {
  return std::span(list.data(), list.size());
}

}  // namespace leangrad::detail
