// CppAD's reverse mode, recording included. Usage: cppad_peer WORKLOAD...
#include <cppad/example/cppad_eigen.hpp>

#include "scalar_harness.h"

namespace {

class Cppad {
 public:
  static constexpr auto kName = "CppAD";
  using Scalar = CppAD::AD<double>;
  using Matrix = Eigen::MatrixX<Scalar>;

  explicit Cppad(const std::vector<double>& point) : point_(point), x_(point.begin(), point.end()) {
    CppAD::thread_alloc::hold_memory(true);
    function_.check_for_nan(false);
  }

  template <class F>
  double differentiate(const F& f, std::vector<double>& gradient) {
    CppAD::Independent(x_, 0, /*record_compare=*/false);
    const std::vector<Scalar> y = {f(x_)};
    function_.Dependent(x_, y);
    const double value = function_.Forward(0, point_)[0];
    gradient = function_.Reverse(1, std::vector{1.0});
    return value;
  }

  template <class F>
  std::size_t tape_bytes(const F& /*f*/) const {
    return function_.size_op_seq() + 2 * sizeof(double) * function_.size_var();
  }

 private:
  std::vector<double> point_;
  std::vector<Scalar> x_;
  CppAD::ADFun<double> function_;
};

}  // namespace

int main(int argc, char** argv) { return harness::scalar_main<Cppad>(argc, argv); }
