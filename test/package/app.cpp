// A user's program. It is compiled for wider vectors than the library, and hands it Eigen's
// buffers.
#include <utility>

#include <leangrad/eigen.hpp>

#if LEANGRAD_VERSION < 100
#error "This program needs leangrad 0.1"
#endif

namespace lg = leangrad;

// With or without the backend, a missing GPU is an error that the CPU survives.
bool lacks_last_gpu() {
  try {
    lg::zeros(1).to(lg::cuda(255));
  } catch (const lg::DeviceError&) {
    return true;
  }
  return false;
}

int main() {
  if (!lacks_last_gpu()) return 1;
  const auto energy = [](const auto& x) { return x.squaredNorm() * x[0]; };
  Eigen::VectorXd x = Eigen::VectorXd::Ones(100'000);
  Eigen::VectorXd gradient;
  lg::gradient(energy, x, gradient);

  const auto f = [&](const lg::Tensor& t) { return lg::apply_scalar(energy, lg::exp(t - 1)); };
  const lg::Tensor same = lg::grad(f)(lg::from_eigen(std::move(x)));
  return gradient[0] == 100'002 && gradient[1] == 2 && lg::map_eigen(same) == gradient ? 0 : 1;
}
