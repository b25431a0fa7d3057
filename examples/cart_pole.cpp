// Swings up a pole on a cart with the least effort, by direct collocation and IPOPT.
// Usage: cart_pole [KNOTS]
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numbers>
#include <span>
#include <vector>

#include <IpIpoptApplication.hpp>
#include <IpTNLP.hpp>
#include <leangrad/sparse.hpp>

namespace lg = leangrad;

namespace {

// Each knot has the cart's place, the pole's angle, their rates, and the force on the cart.
constexpr int states = 4, per_knot = 5;
constexpr double seconds = 2, most_force = 20;
constexpr std::array<double, states> start{0, 0, 0, 0}, goal{1, std::numbers::pi, 0, 0};

template <class T>
std::array<T, states> rates(const T* knot) {
  constexpr double cart = 1, pole = 0.3, length = 0.5, gravity = 9.81;
  using std::cos, std::sin;
  const T s = sin(knot[1]);
  const T c = cos(knot[1]);
  const T mass = cart + pole * s * s;
  const T push = knot[4] + pole * length * s * knot[3] * knot[3];
  return {knot[2], knot[3], (push + pole * gravity * c * s) / mass,
          -(c * push + (cart + pole) * gravity * s) / (length * mass)};
}

double step_of(std::size_t variables) {
  const std::size_t knots = variables / per_knot;
  return seconds / static_cast<double>(knots - 1);
}

const auto effort = []<class T>(const std::vector<T>& x) {
  T total = 0;
  for (std::size_t k = per_knot; k < x.size(); k += per_knot) {
    total += x[k - 1] * x[k - 1] + x[k + 4] * x[k + 4];
  }
  return T(total * step_of(x.size()) / 2);
};

/// How far each step is from the trapezoidal rule.
const auto defects = []<class T>(const std::vector<T>& x) {
  std::vector<T> all;
  std::array<T, states> before = rates(x.data());
  for (std::size_t k = per_knot; k < x.size(); k += per_knot) {
    const std::array<T, states> after = rates(&x[k]);
    for (int i = 0; i < states; ++i) {
      all.push_back(x[k + i] - x[k - per_knot + i] -
                    step_of(x.size()) / 2 * (before[i] + after[i]));
    }
    before = after;
  }
  return all;
};

const auto lagrangian = []<class T>(const std::vector<T>& x, double weight,
                                    std::span<const double> multipliers) {
  T total = weight * effort(x);
  const std::vector<T> all = defects(x);
  for (std::size_t i = 0; i < all.size(); ++i) total += multipliers[i] * all[i];
  return total;
};

using Sparse = Eigen::SparseMatrix<double>;
using Ipopt::Index;

Sparse lower(const Sparse& a) { return a.triangularView<Eigen::Lower>(); }

/// IPOPT asks once for the places of the entries, and from then on for their values.
bool write_places(const Sparse& a, Index* rows, Index* columns) {
  for (Index j = 0; j < a.cols(); ++j) {
    for (Sparse::InnerIterator entry(a, j); entry; ++entry) {
      *rows++ = entry.index();
      *columns++ = j;
    }
  }
  return true;
}

bool write_values(const Sparse& a, Index count, double* values) {
  if (a.nonZeros() != count) return false;  // A new branch has extended the pattern.
  std::copy_n(a.valuePtr(), count, values);
  return true;
}

class SwingUp final : public Ipopt::TNLP {
 public:
  explicit SwingUp(std::vector<double>& path)
      : path_(path),
        jacobian_(defects, path),
        hessian_(lagrangian, path, 1.0, std::vector<double>(jacobian_.pattern().rows())) {
    std::printf("The Jacobian has %td entries in %zu colors, and the Hessian %td in %zu.\n",
                jacobian_.pattern().nonZeros(), jacobian_.colors(), hessian_.pattern().nonZeros(),
                hessian_.colors());
  }

  bool get_nlp_info(Index& n, Index& m, Index& in_jacobian, Index& in_hessian,
                    IndexStyleEnum& style) override {
    const Sparse pattern = jacobian_.pattern();
    n = static_cast<Index>(pattern.cols());
    m = static_cast<Index>(pattern.rows());
    in_jacobian = static_cast<Index>(pattern.nonZeros());
    in_hessian = static_cast<Index>(lower(hessian_.pattern()).nonZeros());
    style = C_STYLE;
    return true;
  }

  bool get_bounds_info(Index n, double* least, double* most, Index m, double* least_defects,
                       double* most_defects) override {
    for (Index j = 0; j < n; ++j) {
      most[j] = j % per_knot == states ? most_force : HUGE_VAL;
      least[j] = -most[j];
    }
    for (int i = 0; i < states; ++i) {
      least[i] = most[i] = start[i];
      least[n - per_knot + i] = most[n - per_knot + i] = goal[i];
    }
    std::fill_n(least_defects, m, 0);
    std::fill_n(most_defects, m, 0);
    return true;
  }

  bool get_starting_point(Index /*n*/, bool /*wants_x*/, double* x, bool /*wants_z*/,
                          double* /*z_lower*/, double* /*z_upper*/, Index /*m*/,
                          bool /*wants_multipliers*/, double* /*multipliers*/) override {
    std::ranges::copy(path_, x);
    return true;
  }

  bool eval_f(Index n, const double* x, bool /*is_new*/, double& value) override {
    value = effort(std::vector(x, x + n));
    return true;
  }

  bool eval_grad_f(Index n, const double* x, bool /*is_new*/, double* slopes) override {
    lg::gradient(effort, std::vector(x, x + n), std::span(slopes, n));
    return true;
  }

  bool eval_g(Index n, const double* x, bool /*is_new*/, Index /*m*/, double* values) override {
    std::ranges::copy(defects(std::vector(x, x + n)), values);
    return true;
  }

  bool eval_jac_g(Index n, const double* x, bool /*is_new*/, Index /*m*/, Index count, Index* rows,
                  Index* columns, double* values) override {
    if (values == nullptr) return write_places(jacobian_.pattern(), rows, columns);
    return write_values(jacobian_(std::span(x, n)), count, values);
  }

  bool eval_h(Index n, const double* x, bool /*is_new*/, double weight, Index m,
              const double* multipliers, bool /*are_new*/, Index count, Index* rows, Index* columns,
              double* values) override {
    if (values == nullptr) return write_places(lower(hessian_.pattern()), rows, columns);
    return write_values(lower(hessian_(std::span(x, n), weight, std::span(multipliers, m))), count,
                        values);
  }

  void finalize_solution(Ipopt::SolverReturn /*status*/, Index n, const double* x,
                         const double* /*z_lower*/, const double* /*z_upper*/, Index /*m*/,
                         const double* /*defects*/, const double* /*multipliers*/, double /*value*/,
                         const Ipopt::IpoptData* /*data*/,
                         Ipopt::IpoptCalculatedQuantities* /*quantities*/) override {
    path_.assign(x, x + n);
  }

 private:
  std::vector<double>& path_;
  lg::SparseJacobian<decltype(defects)> jacobian_;
  lg::SparseHessian<decltype(lagrangian)> hessian_;
};

}  // namespace

int main(int argc, char** argv) {
  const int knots = argc > 1 ? std::atoi(argv[1]) : 2001;
  if (knots < 11 || knots > 1'000'000) {
    std::fprintf(stderr, "usage: cart_pole [KNOTS], with 11 to 1000000 knots\n");
    return 2;
  }
  std::vector<double> path(per_knot * knots);
  for (int k = 0; k < knots; ++k) {
    for (int i = 0; i < 2; ++i) path[per_knot * k + i] = goal[i] * k / (knots - 1);
  }

  const Ipopt::SmartPtr<Ipopt::IpoptApplication> solver = IpoptApplicationFactory();
  solver->Options()->SetIntegerValue("print_level", 0);
  solver->Options()->SetStringValue("sb", "yes");
  if (solver->Initialize() != Ipopt::Solve_Succeeded ||
      solver->OptimizeTNLP(new SwingUp(path)) != Ipopt::Solve_Succeeded) {
    std::fprintf(stderr, "IPOPT found no solution.\n");
    return 1;
  }

  std::printf("The least effort is %.3f.\n\n%6s %8s %8s %8s\n", effort(path), "time", "place",
              "angle", "force");
  for (int tenth = 0; tenth <= 10; ++tenth) {
    const int k = tenth * (knots - 1) / 10;
    const double* knot = &path[per_knot * k];
    std::printf("%6.2f %8.3f %8.3f %8.3f\n", k * step_of(path.size()), knot[0], knot[1], knot[4]);
  }
}
