// Matrix operations on Real that compute in double, and record one rule each. None takes an empty
// matrix.
#pragma once

#include <span>

#include "kernel/primitive.hpp"
#include "leangrad/scalar/matrix.hpp"

namespace leangrad::detail {

// In these, A and B are Real or double.

template <class A, class B>
void add_product_by_rule(Strided<Real> c, const Real& scale, Strided<const A> a, Strided<const B> b,
                         Zeros zeros = Zeros::ordinary);

template <class A>
void substitute_by_rule(Strided<const A> lower, bool unit_diagonal, Strided<Real> b);

template <class A>
void solve_by_rule(Strided<const A> a, Strided<Real> b);

/// Returns false, and changes nothing, if `a` is singular to working precision.
bool factor_lu_by_rule(Strided<Real> a, std::span<int> swaps);

}  // namespace leangrad::detail
