// Adept's reverse mode, with its stack in a plain global. Usage: adept_peer WORKLOAD...
#define ADEPT_STACK_THREAD_UNSAFE
#include <adept.h>

#include "scalar_harness.h"

namespace {

class Adept {
 public:
  static constexpr auto kName = "Adept";
  using Scalar = adept::adouble;
  using Matrix = void;  // Its operators are ambiguous with Eigen's.

  explicit Adept(const std::vector<double>& point) : x_(point.begin(), point.end()) {}

  template <class F>
  double differentiate(const F& f, std::vector<double>& gradient) {
    stack_.new_recording();
    const Scalar y = f(x_);
    y.set_gradient(1.0);
    stack_.reverse();
    adept::get_gradients(x_.data(), x_.size(), gradient.data());
    return y.value();
  }

  template <class F>
  std::size_t tape_bytes(const F& /*f*/) const {
    return stack_.memory();
  }

 private:
  adept::Stack stack_;
  std::vector<Scalar> x_;
};

void skin(const std::string& workload, int /*size*/) {
  const scalar_programs::Skin f;
  const std::vector<double> point = f.start();
  adept::Stack stack;
  const std::vector<adept::adouble> x(point.begin(), point.end());
  std::vector<double> jacobian(2 * f.points * x.size());
  harness::measure_call(workload, Adept::kName, "jacobian", jacobian, [&] {
    stack.new_recording();
    const std::vector<adept::adouble> y = f(x);
    stack.independent(x.data(), x.size());
    stack.dependent(y.data(), y.size());
    stack.jacobian(jacobian.data());
    return y[0].value();
  });
}

}  // namespace

int main(int argc, char** argv) {
  auto programs = harness::program_gradients<Adept>();
  programs["skin"] = skin;
  return harness::scalar_main<Adept>(argc, argv, programs);
}
