// Tells whether a function that ran again for a backward pass gave the same results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// A hash of every element of some results.
class Fingerprint {
 public:
  Fingerprint() = default;
  explicit Fingerprint(std::span<const Tensor> results) { add(results, 0); }

  /// The steps of a loop may be added in any order.
  void add(std::span<const Tensor> results, std::int64_t step);

  /// Nothing differs while compile() records, since no element is known.
  bool differs_from(const Fingerprint& other) const {
    return is_known_ && other.is_known_ && hash_ != other.hash_;
  }

 private:
  std::uint64_t hash_ = 0;
  bool is_known_ = true;
};

/// Where a tensor's elements lie, which decides the order of its sums.
struct Layout {
  explicit Layout(const Tensor& x);

  /// `x` itself if it lies so, or else a copy that does. A tape may have kept a compact one.
  Tensor imposed_on(const char* name, const Tensor& x) const;

  bool operator==(const Layout&) const = default;

  Strides strides;
  std::int64_t misalignment = 0;  // In elements.
};

/// What the untracked forward pass of a call gave.
class FirstRun {
 public:
  using Rerun = std::function<Fingerprint(std::vector<Tensor> inputs)>;

  FirstRun(std::span<const Tensor> inputs, const Fingerprint& results);

  /// Throws TapeError if the function has changed, given the results of a tracked run.
  ///
  /// Such a run may round differently, and no tolerance tells that from a change: a sum that
  /// cancels is all rounding. So if it differs, an untracked run decides, which repeats every bit.
  void require_repeated(const char* name, const Fingerprint& tracked,
                        std::span<const Tensor> inputs, const Rerun& rerun) const;

  std::size_t owned_bytes() const { return views_.capacity() * sizeof(views_[0]); }

 private:
  struct ViewInput {
    std::size_t position;
    Layout layout;
  };

  Fingerprint results_;
  std::vector<ViewInput> views_;
};

[[noreturn]] void throw_not_repeated(const char* name);

}  // namespace leangrad::detail
