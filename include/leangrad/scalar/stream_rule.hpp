/// @file
/// A step of a stream that stands for a whole function, such as a matrix product. Nothing here is
/// public.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "leangrad/core/tensor.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad::detail {

/// Storage from the counted allocator, which `owner` is made to hold.
void* allocate_bytes(const char* operation, std::size_t bytes, Tensor& owner);

/// Counted storage for numbers, which start undefined.
template <class T>
class CountedArray {
 public:
  CountedArray() = default;
  CountedArray(const char* operation, std::size_t count)
      : elements_(static_cast<T*>(allocate_bytes(operation, count * sizeof(T), owner_)), count) {}

  std::span<T> operator*() const { return elements_; }
  T& operator[](std::size_t i) const { return elements_[i]; }
  const Tensor& owner() const { return owner_; }

 private:
  Tensor owner_;
  std::span<T> elements_;
};

/// How many decompositions of active numbers have had tied values on this thread. A rule that will
/// run such code again asks for uses, so that cotangents of zero do not skip it.
inline constinit thread_local std::size_t ties_so_far = 0;

/// What a stream knows of any rule. Its outputs are consecutive nodes.
class StreamRule {
 public:
  virtual ~StreamRule() = default;

  const char* name = nullptr;
  std::span<std::uint32_t> operands;  // Their nodes' indices. A constant has 0, and a zero slope.
  std::size_t outputs = 0;
  bool has_forward_form = false;  // Whether push() costs no more than pull().
  bool asks_for_uses = false;     // Whether it needs pull_used().
  std::size_t saved_bytes = 0;    // Of storage that the stream holds for it.
  std::size_t own_bytes = 0;
};

/// A rule whose derivatives have type `S`.
template <class S>
class RuleOf : public StreamRule {
 public:
  /// Writes the adjoints `dx` of its operands, given those of its outputs.
  virtual void pull(std::span<const S> dy, std::span<S> dx) const = 0;

  /// The same, given also which outputs the result depends on, even if their adjoints are zero.
  virtual void pull_used(std::span<const S> dy, const std::vector<bool>& /*used*/,
                         std::span<S> dx) const {
    pull(dy, dx);
  }

  /// Writes the tangents `dy` of its outputs, given those of its operands.
  virtual void push(std::span<const S> dx, std::span<S> dy) const {
    const CountedArray<S> unit(name, outputs);
    const CountedArray<S> row(name, dx.size());
    std::ranges::fill(*unit, S());
    for (std::size_t i = 0; i < outputs; ++i) {
      unit[i] = 1;
      pull(*unit, *row);
      unit[i] = dy[i] = 0;
      for (std::size_t j = 0; j < dx.size(); ++j) dy[i] += product0(row[j], dx[j]);
    }
  }

  /// Gives a function that makes each number in turn the next operand. That throws TapeError for
  /// one of another stream.
  auto linker() {
    return [index = operands.data(), slope = slopes](const reals::Taped<S>& x) mutable {
      using Rule = ChainRule<reals::Taped<S>>;
      Rule::require_usable(x);
      *index++ = index_of(Rule::node(x));
      *slope++ = Rule::varies(x) ? Rule::slope(x) : S();
    };
  }

  S* slopes = nullptr;  // Of each operand, for its node.
};

}  // namespace leangrad::detail
