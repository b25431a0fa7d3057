// Expected: capture.save
#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

struct Square {
  static constexpr auto name = "square";
  static lg::Tensor forward(const lg::Tensor& x) { return x * x; }
  static auto pullback(lg::Capture& /*capture*/, const lg::Tensor& x, const lg::Tensor& /*y*/) {
    return [x](const lg::Tensor& dy) { return 2.0 * dy * x; };
  }
};

int main() { lg::apply(Square{}, lg::scalar(1.0)); }
