// A user's program, built against the installed package.
#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

int main() {
  const auto f = [](const lg::Tensor& x) { return lg::sum(lg::exp(x) * x); };
  return lg::grad(f)(lg::zeros(100'000)).to_vector().back() == 1 ? 0 : 1;
}
