// What it means to be in a Domain, for the expressions of a kernel and for tensors alike.
#pragma once

#include "distributions/base/law.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"

namespace leangrad::detail {

/// Calls `need(holds, requirement)` for each condition. Most are one comparison, and so one pass.
template <class T, class Need>
void for_each_condition(const Domain& domain, const T& x, Need need) {
  const auto [low, high, excludes_low, excludes_high, integer, requirement] = domain;
  const auto state = [&, given = requirement](const T& holds, const char* usual) {
    need(holds, given != nullptr ? given : usual);
  };
  if (integer && low == 0 && high == 1 && !excludes_low && !excludes_high) {
    return state(x == (x > 0), "be 0 or 1");  // Only these equal their own truth value.
  }
  if (low == -infinity && high == infinity && excludes_low == excludes_high) {
    excludes_low ? state(abs(x) < infinity, "be finite") : state(eq(x, x), "not be NaN");
  } else {
    if (excludes_low) {
      state(x > low, low == 0           ? "be positive"
                     : low == -infinity ? "be above -inf"
                                        : "be above its lower bound");
    } else if (low > -infinity) {
      state(x >= low, low == 0 ? "not be negative" : "not be below its lower bound");
    }
    if (excludes_high) {
      state(x < high, high == infinity ? low == -infinity ? "be below inf" : "be finite"
                                       : "be below its upper bound");
    } else if (high < infinity) {
      state(x <= high, "not be above its upper bound");
    }
  }
  if (integer) state(floor(x) == x, "be an integer");
}

}  // namespace leangrad::detail
