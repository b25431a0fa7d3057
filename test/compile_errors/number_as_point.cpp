// Expected: pass.the.point.as.a.std
#include <leangrad/scalar/cmath.hpp>
#include <leangrad/scalar/derivatives.hpp>

int main() {
  leangrad::gradient([](auto x) { return x * x; }, 1.5);
}
