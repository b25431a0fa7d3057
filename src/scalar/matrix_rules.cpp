#include "scalar/matrix_rules.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "kernel/run.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/operators.hpp"
#include "scalar/matrix_rule.hpp"
#include "scalar/operand.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* real_name = "Real";

const View& view(const Tensor& x) { return *Access::view(x); }

Tensor transposed(const View& x) {
  return make_view(x, {x.shape[1], x.shape[0]}, {x.strides[1], x.strides[0]});
}

// In a sweep zeros absorb, so that a NaN in a part that is not used spoils no derivative.
Tensor product(const View& a, const View& b, Zeros zeros = Zeros::absorbing) {
  Tensor out = allocate(real_name, {a.shape[0], b.shape[1]}, f64, cpu());
  run_on_views(primitive::Matmul{zeros}, std::array{&a, &b}, std::array{&view(out)});
  return out;
}

Tensor solved(const primitive::Solve& solve, Views operands) {
  Tensor x = allocate(real_name, operands[1]->shape, f64, cpu());
  run_on_views(solve, operands, std::array{&view(x)});
  return x;
}

Tensor solved(const View& factor, Triangle triangle, const View& b) {
  return solved({.first = triangle, .zeros = Zeros::absorbing}, std::array{&factor, &b});
}

/// The LU factors of the values of a matrix.
struct Factored {
  template <class A>
  explicit Factored(Strided<const A> a)
      : lu(values_of(real_name, a)), permutation(allocate(real_name, a.rows, i64, cpu())) {
    const Tensor info = allocate(real_name, {}, i64, cpu());
    run_primitive(primitive::Factor{Factorisation::lu}, {lu}, {lu, permutation, info});
    bad_pivot = *data_of<std::int64_t>(info) - 1;
  }

  Tensor lu, permutation;
  std::int64_t bad_pivot;  // Or else -1.
};

Tensor matrix_of(std::span<const double> elements, const Shape& shape) {
  Tensor x = allocate(real_name, shape, f64, cpu());
  std::ranges::copy(elements, data_of<double>(x));
  return x;
}

/// A rule whose outputs are one matrix.
class Rule : public MatrixRule {
 public:
  /// Records it, if any operand varies, and gives the node of its first output.
  template <class Derived>
  static NodeId commit(std::unique_ptr<Derived> rule) {
    if (rule->saved_bytes == 0) return no_node;
    rule->own_bytes = sizeof(Derived);
    return Stream::current().add_rule(std::move(rule));
  }

 protected:
  Rule(const char* rule_name, const Tensor& result) : shape_(result.shape()) {
    name = rule_name;
    outputs = static_cast<std::size_t>(result.numel());
  }

  const View* hold_if(bool wanted, const Tensor& x) {
    if (!wanted) return nullptr;
    saved_bytes += x.storage_bytes();
    return &Stream::current().hold(x);
  }

  template <class T>
  Links link(Strided<const T> x, MatrixPart part = MatrixPart::whole) {
    const Tensor buffer = links_of(real_name, x, part);
    return buffer.defined() ? Links(*hold_if(true, buffer), x.rows, x.columns) : Links();
  }

  Shape shape_;
};

/// C = A B.
class ProductRule final : public Rule {
 public:
  template <class A, class B>
  ProductRule(Strided<const A> a, Strided<const B> b, const Tensor& a_values,
              const Tensor& b_values, const Tensor& c)
      : Rule("product", c),
        a_links_(link(a)),
        b_links_(link(b)),
        a_(hold_if(static_cast<bool>(b_links_), a_values)),
        b_(hold_if(static_cast<bool>(a_links_), b_values)) {}

  void backward(std::span<const double> outputs, double* nodes) const override {
    const Tensor dc = matrix_of(outputs, shape_);
    if (a_links_) a_links_.pull(product(view(dc), view(transposed(*b_))), 1, nodes);
    if (b_links_) b_links_.pull(product(view(transposed(*a_)), view(dc)), 1, nodes);
  }

  Tensor forward(const double* nodes) const override {
    Tensor dc = zeros(shape_, {.device = cpu()});
    if (a_links_) dc += product(view(a_links_.push(real_name, nodes)), *b_);
    if (b_links_) dc += product(*a_, view(b_links_.push(real_name, nodes)));
    return dc;
  }

 private:
  Links a_links_, b_links_;
  const View *a_, *b_;
};

/// A triangle, or else the packed LU factors of a matrix.
struct Factor {
  const View* values;
  const View* permutation;  // Null for a triangle.
  bool is_unit;

  Tensor solve(const Tensor& b, bool transposed, Zeros zeros = Zeros::absorbing) const {
    const Triangle lower{false, transposed, is_unit};
    if (permutation == nullptr)
      return solved({.first = lower, .zeros = zeros}, std::array{values, &view(b)});
    const Triangle upper{true, transposed, false};
    return solved({transposed ? upper : lower, transposed ? lower : upper, true, transposed, zeros},
                  std::array{values, &view(b), permutation});
  }
};

/// X = A^-1 B, so dX = A^-1 (dB - dA X).
class Solution final : public Rule {
 public:
  template <class A>
  Solution(Strided<const A> a, MatrixPart part, Strided<const Real> b, const Factor& factor,
           const Tensor& x)
      : Rule(part == MatrixPart::whole ? "solve" : "triangular solve", x),
        a_links_(link(a, part)),
        b_links_(link(b)),
        factor_{
            hold_if(varies(), Access::share(factor.values)),
            hold_if(varies() && factor.permutation != nullptr, Access::share(factor.permutation)),
            factor.is_unit},
        x_(hold_if(static_cast<bool>(a_links_), x)) {}

  void backward(std::span<const double> outputs, double* nodes) const override {
    const Tensor db = factor_.solve(matrix_of(outputs, shape_), true);
    if (b_links_) b_links_.pull(db, 1, nodes);
    if (a_links_) a_links_.pull(product(view(db), view(transposed(*x_))), -1, nodes);
  }

  Tensor forward(const double* nodes) const override {
    Tensor change = zeros(shape_, {.device = cpu()});
    if (b_links_) change += b_links_.push(real_name, nodes);
    if (a_links_) change -= product(view(a_links_.push(real_name, nodes)), *x_);
    return factor_.solve(change, false);
  }

 private:
  bool varies() const { return a_links_ || b_links_; }

  Links a_links_, b_links_;
  Factor factor_;
  const View* x_;
};

/// A = L U, with the rows already in order. For F = L^-1 dA U^-1, dL is L times the strictly lower
/// part of F, and dU is the rest of F times U.
class Lu final : public Rule {
 public:
  Lu(Strided<const Real> a, const Tensor& lu)
      : Rule("LU", lu), links_(link(a)), lu_(hold_if(static_cast<bool>(links_), lu)) {}

  // The wanted part of each product reads only the adjoints of its own factor.
  void backward(std::span<const double> outputs, double* nodes) const override {
    const Tensor adjoints = matrix_of(outputs, shape_);
    const auto [l, u] = factors();
    const Tensor f = joined(product(view(transposed(view(l))), view(adjoints)),
                            product(view(adjoints), view(transposed(view(u)))));
    const Tensor right = solved(*lu_, {true, false, false}, view(transposed(view(f))));
    links_.pull(solved(*lu_, {false, true, true}, view(transposed(view(right)))), 1, nodes);
  }

  Tensor forward(const double* nodes) const override {
    const auto [l, u] = factors();
    const Tensor left = solved(*lu_, {false, false, true}, view(links_.push(real_name, nodes)));
    const Tensor f =
        transposed(view(solved(*lu_, {true, true, false}, view(transposed(view(left))))));
    return joined(product(view(l), view(tril(f, -1))), product(view(triu(f)), view(u)));
  }

 private:
  std::pair<Tensor, Tensor> factors() const {
    const std::int64_t n = shape_[0];
    const std::span packed(reinterpret_cast<const double*>(lu_->data), outputs);
    std::pair both{matrix_of(packed, shape_), matrix_of(packed, shape_)};
    for (std::int64_t i = 0; i < n; ++i) {
      double* l = data_of<double>(both.first) + i * n;
      l[i] = 1;
      std::fill(l + i + 1, l + n, 0.0);
      std::fill_n(data_of<double>(both.second) + i * n, i, 0.0);
    }
    return both;
  }

  /// The strictly lower part of one matrix, with the rest of another.
  static Tensor joined(const Tensor& lower, Tensor upper) {
    for (std::int64_t i = 0, n = upper.size(0); i < n; ++i) {
      std::copy_n(data_of<double>(lower) + i * n, i, data_of<double>(upper) + i * n);
    }
    return upper;
  }

  Links links_;
  const View* lu_;
};

constexpr auto assign = [](Real& element, const Real& output) { element = output; };

template <class A>
void solve_with(const Factor& factor, Strided<const A> a, MatrixPart part, Strided<Real> b) {
  const Tensor x = factor.solve(values_of(real_name, b.read_only()), false, Zeros::ordinary);
  auto rule = std::make_unique<Solution>(a, part, b.read_only(), factor, x);
  for_each_output(b, x, Rule::commit(std::move(rule)), assign);
}

}  // namespace

template <class A, class B>
void add_product_by_rule(Strided<Real> c, const Real& scale, Strided<const A> a, Strided<const B> b,
                         Zeros zeros) {
  const Tensor a_values = values_of(real_name, a);
  const Tensor b_values = values_of(real_name, b);
  const Tensor values = product(view(a_values), view(b_values), zeros);
  const NodeId first =
      Rule::commit(std::make_unique<ProductRule>(a, b, a_values, b_values, values));
  for_each_output(c, values, first, [&](Real& total, const Real& term) { total += scale * term; });
}

template <class A>
void substitute_by_rule(Strided<const A> lower, bool unit_diagonal, Strided<Real> b) {
  const MatrixPart part = unit_diagonal ? MatrixPart::strictly_lower : MatrixPart::lower;
  const Tensor values = values_of(real_name, lower, part);
  solve_with({&view(values), nullptr, unit_diagonal}, lower, part, b);
}

template <class A>
void solve_by_rule(Strided<const A> a, Strided<Real> b) {
  const auto [lu, permutation, bad_pivot] = Factored(a);
  if (bad_pivot >= 0) {
    fail<LinalgError>("solve", "A must not be singular, but pivot ", bad_pivot, " is zero");
  }
  solve_with({&view(lu), &view(permutation), true}, a, MatrixPart::whole, b);
}

bool factor_lu_by_rule(Strided<Real> a, std::span<int> swaps) {
  const auto [lu, permutation, bad_pivot] = Factored(a.read_only());
  if (bad_pivot >= 0) return false;

  // Earlier swaps may have moved the wanted row on, and each has left its new place in `swaps`.
  for (int i = 0; i < a.rows; ++i) {
    auto row = static_cast<int>(data_of<std::int64_t>(permutation)[i]);
    while (row < i) row = swaps[row];
    swaps[i] = row;
    for (std::ptrdiff_t j = 0; row != i && j < a.columns; ++j) std::swap(a(i, j), a(row, j));
  }
  for_each_output(a, lu, Rule::commit(std::make_unique<Lu>(a.read_only(), lu)), assign);
  return true;
}

template void add_product_by_rule(Strided<Real>, const Real&, Strided<const Real>,
                                  Strided<const Real>, Zeros);
template void add_product_by_rule(Strided<Real>, const Real&, Strided<const Real>,
                                  Strided<const double>, Zeros);
template void add_product_by_rule(Strided<Real>, const Real&, Strided<const double>,
                                  Strided<const Real>, Zeros);
template void substitute_by_rule(Strided<const Real>, bool, Strided<Real>);
template void substitute_by_rule(Strided<const double>, bool, Strided<Real>);
template void solve_by_rule(Strided<const Real>, Strided<Real>);
template void solve_by_rule(Strided<const double>, Strided<Real>);

}  // namespace leangrad::detail
