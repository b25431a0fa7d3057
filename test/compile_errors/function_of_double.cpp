// Expected: must be generic in its number type
#include <leangrad/scalar/cmath.hpp>
#include <leangrad/scalar/derivatives.hpp>

int main() {
  leangrad::gradient([](const std::vector<double>& x) { return x[0]; }, std::vector{1.5});
}
