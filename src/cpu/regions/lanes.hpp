// Elements that lie in registers, and how they are brought together in one.
#pragma once

#include <span>

#include <boost/container/static_vector.hpp>

#include "core/small_vector.hpp"
#include "cpu/jit/body_builder.hpp"
#include "cpu/jit/functions.hpp"

namespace leangrad::detail {

/// One element of a value.
struct Lane {
  int value;
  int position;
  DType dtype;

  bool operator==(const Lane&) const = default;
};

using Lanes = boost::container::static_vector<Lane, 8>;

constexpr int lanes_in(DType dtype) { return region_vector_bytes / (dtype == f64 ? 8 : 4); }

/// The first `count` elements of a value in the builder's dtype. A scalar is each of them.
Lanes lanes_of(const BodyBuilder& build, int value, int count);

/// A value in the builder's dtype that starts with these elements. It is a scalar if they are all
/// the same one.
int packed(BodyBuilder& build, std::span<const Lane> given);

/// `value`, with the scalar `filler` in its lanes from `count` to `wanted`.
int padded(BodyBuilder& build, int value, int count, int filler, int wanted);

/// Makes instructions in another dtype for as long as it lives.
class InDType {
 public:
  InDType(BodyBuilder& build, DType dtype) : build_(build), before_(build.dtype()) {
    build.set_dtype(dtype);
  }
  InDType(const InDType&) = delete;
  InDType& operator=(const InDType&) = delete;
  ~InDType() { build_.set_dtype(before_); }

 private:
  BodyBuilder& build_;
  DType before_;
};

}  // namespace leangrad::detail
