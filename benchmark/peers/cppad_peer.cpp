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

// Records `f` afresh, and gives its first value.
template <class F>
double record(const F& f, const std::vector<double>& point, CppAD::ADFun<double>& function) {
  CppAD::thread_alloc::hold_memory(true);
  std::vector<Cppad::Scalar> x(point.begin(), point.end());
  CppAD::Independent(x, 0, /*record_compare=*/false);
  const std::vector<Cppad::Scalar> y{f(x)};
  function.check_for_nan(false);
  function.Dependent(x, y);
  return function.Forward(0, point)[0];
}

void clusters(const std::string& workload, int /*size*/) {
  const scalar_programs::Clusters f;
  const std::vector<double> point = f.start();
  CppAD::ADFun<double> function;
  std::vector<double> product(point.size());
  harness::measure_call(workload, Cppad::kName, "forward and reverse", product, [&] {
    const double value = record(f, point, function);
    function.Forward(1, point);
    const std::vector<double> both = function.Reverse(2, std::vector{1.0});
    for (std::size_t j = 0; j < point.size(); ++j) product[j] = both[2 * j + 1];
    return value;
  });
}

void skin(const std::string& workload, int /*size*/) {
  const scalar_programs::Skin f;
  const std::vector<double> point = f.start();
  const std::size_t n = point.size();
  std::vector<double> directions(n * n);
  for (std::size_t j = 0; j < n; ++j) directions[j * n + j] = 1;
  CppAD::ADFun<double> function;
  std::vector<double> jacobian;
  harness::measure_call(workload, Cppad::kName, "all directions at once", jacobian, [&] {
    const double value = record(f, point, function);
    jacobian = function.Forward(1, n, directions);
    return value;
  });
}

}  // namespace

int main(int argc, char** argv) {
  auto programs = harness::program_gradients<Cppad>();
  programs.insert({{"clusters", clusters}, {"skin", skin}});
  return harness::scalar_main<Cppad>(argc, argv, programs);
}
