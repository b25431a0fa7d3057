// Expected: call.it.without.std
#include <leangrad/scalar/cmath.hpp>
#include <leangrad/scalar/derivatives.hpp>

auto f(const leangrad::Real& x) { return std::max(x, 0.0); }
