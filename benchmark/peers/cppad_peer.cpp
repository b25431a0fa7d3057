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

// CppAD records once, and optimises that tape. Its evaluations reuse the pattern and the colors.
class SparseCartPole {
 public:
  using Indices = std::vector<std::size_t>;

  SparseCartPole(int knots, bool is_hessian, bool optimises)
      : point_(scalar_programs::CartPole::start(knots)),
        weights_(scalar_programs::CartPole::weights(knots)),
        is_hessian_(is_hessian) {
    record(scalar_programs::CartPole(), point_, function_);
    if (optimises) function_.optimize("no_compare_op");
    const std::size_t n = point_.size();
    CppAD::sparse_rc<Indices> identity(n, n, n);
    for (std::size_t j = 0; j < n; ++j) identity.set(j, j, j);
    function_.for_jac_sparsity(identity, false, false, false, pattern_);
    // for_hes_sparsity takes time in proportion to the square of the knots.
    if (is_hessian) {
      function_.rev_hes_sparsity(std::vector(weights_.size(), true), false, false, pattern_);
    }
    entries_ = Entries(pattern_);
  }

  const std::vector<double>& evaluate() {
    if (is_hessian_) {
      function_.sparse_hes(point_, weights_, entries_, pattern_, "cppad.symmetric", hessian_work_);
    } else {
      function_.sparse_jac_for(16, point_, entries_, pattern_, "cppad", jacobian_work_);
    }
    return entries_.val();
  }

 private:
  using Entries = CppAD::sparse_rcv<Indices, std::vector<double>>;

  std::vector<double> point_, weights_;
  bool is_hessian_;
  CppAD::ADFun<double> function_;
  CppAD::sparse_rc<Indices> pattern_;
  Entries entries_;
  CppAD::sparse_jac_work jacobian_work_;
  CppAD::sparse_hes_work hessian_work_;
};

double squares(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

template <bool IsHessian>
void cart_pole(const std::string& workload, int knots) {
  SparseCartPole problem(knots, IsHessian, true);
  const std::vector<double>& values = problem.evaluate();
  harness::measure_call(workload, Cppad::kName, "optimised tape", values,
                        [&] { return squares(problem.evaluate()); });
}

// Its first evaluation colors the pattern. The tape is not optimised, which would take longer.
template <bool IsHessian>
void cart_pole_set_up(const std::string& workload, int knots) {
  std::vector<double> values;
  harness::measure_call(workload, Cppad::kName, "first evaluation", values, [&] {
    return squares(values = SparseCartPole(knots, IsHessian, false).evaluate());
  });
}

}  // namespace

int main(int argc, char** argv) {
  auto programs = harness::program_gradients<Cppad>();
  programs.insert({{"clusters", clusters},
                   {"skin", skin},
                   {"cart_pole_jacobian", cart_pole<false>},
                   {"cart_pole_hessian", cart_pole<true>},
                   {"cart_pole_jacobian_set_up", cart_pole_set_up<false>},
                   {"cart_pole_hessian_set_up", cart_pole_set_up<true>}});
  return harness::scalar_main<Cppad>(argc, argv, programs);
}
