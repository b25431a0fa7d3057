#include "scalar/matrix_rules.hpp"

#include <algorithm>
#include <numeric>

#include "kernel/backend.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/operators.hpp"
#include "scalar/matrix_rule.hpp"
#include "scalar/operand.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* name = "Real";

const View& view(const Tensor& x) { return *Access::view(x); }

Tensor transposed(const View& x) {
  return make_view(x, {x.shape[1], x.shape[0]}, {x.strides[1], x.strides[0]});
}

Tensor product(const View& a, const View& b) {
  Tensor out = allocate(name, {a.shape[0], b.shape[1]}, f64);
  backend_for(cpu()).matmul(a, b, view(out));
  return out;
}

Tensor solved(const View& factor, Triangle triangle, const View& b) {
  Tensor x = allocate(name, b.shape, f64);
  backend_for(cpu()).solve({factor, {&triangle, 1}, nullptr, false}, b, view(x));
  return x;
}

Tensor matrix_of(std::span<const double> elements, const Shape& shape) {
  Tensor x = allocate(name, shape, f64);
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
    const Tensor buffer = links_of(detail::name, x, part);
    return buffer.defined() ? Links(*hold_if(true, buffer), x.rows, x.columns) : Links();
  }

  Shape shape_;
};

/// C = A B.
class Product final : public Rule {
 public:
  template <class A, class B>
  Product(Strided<const A> a, Strided<const B> b, const Tensor& a_values, const Tensor& b_values,
          const Tensor& c)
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
    Tensor dc = zeros(shape_);
    if (a_links_) dc += product(view(a_links_.push(name, nodes)), *b_);
    if (b_links_) dc += product(*a_, view(b_links_.push(name, nodes)));
    return dc;
  }

 private:
  Links a_links_, b_links_;
  const View *a_, *b_;
};

/// X = L^-1 B, so dX = L^-1 (dB - dL X).
class Substitution final : public Rule {
 public:
  template <class A>
  Substitution(Strided<const A> lower, MatrixPart part, Strided<const Real> b, const Tensor& values,
               const Tensor& x)
      : Rule("triangular solve", x),
        is_unit_(part == MatrixPart::strictly_lower),
        l_links_(link(lower, part)),
        b_links_(link(b)),
        l_(hold_if(l_links_ || b_links_, values)),
        x_(hold_if(static_cast<bool>(l_links_), x)) {}

  void backward(std::span<const double> outputs, double* nodes) const override {
    const Tensor db = solved(*l_, {false, true, is_unit_}, view(matrix_of(outputs, shape_)));
    if (b_links_) b_links_.pull(db, 1, nodes);
    if (l_links_) l_links_.pull(product(view(db), view(transposed(*x_))), -1, nodes);
  }

  Tensor forward(const double* nodes) const override {
    Tensor change = zeros(shape_);
    if (b_links_) change += b_links_.push(name, nodes);
    if (l_links_) change -= product(view(l_links_.push(name, nodes)), *x_);
    return solved(*l_, {false, false, is_unit_}, view(change));
  }

 private:
  bool is_unit_;
  Links l_links_, b_links_;
  const View *l_, *x_;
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
    const Tensor left = solved(*lu_, {false, false, true}, view(links_.push(name, nodes)));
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

void assign(Real& element, const Real& output) { element = output; }

}  // namespace

template <class A, class B>
void add_product_by_rule(Strided<Real> c, const Real& scale, Strided<const A> a,
                         Strided<const B> b) {
  const Tensor a_values = values_of(name, a);
  const Tensor b_values = values_of(name, b);
  const Tensor values = product(view(a_values), view(b_values));
  const NodeId first = Rule::commit(std::make_unique<Product>(a, b, a_values, b_values, values));
  for_each_output(c, values, first, [&](Real& total, const Real& term) { total += scale * term; });
}

template <class A>
void substitute_by_rule(Strided<const A> lower, bool unit_diagonal, Strided<Real> b) {
  const MatrixPart part = unit_diagonal ? MatrixPart::strictly_lower : MatrixPart::lower;
  const Tensor values = values_of(name, lower, part);
  const Tensor x =
      solved(view(values), {false, false, unit_diagonal}, view(values_of(name, b.read_only())));
  auto rule = std::make_unique<Substitution>(lower, part, b.read_only(), values, x);
  for_each_output(b, x, Rule::commit(std::move(rule)), assign);
}

bool factor_lu_by_rule(Strided<Real> a, std::span<int> swaps) {
  const Tensor lu = values_of(name, a.read_only());
  const Tensor permutation = allocate(name, a.rows, i64);
  const Tensor info = allocate(name, {}, i64);
  backend_for(cpu()).factor(Factorisation::lu, view(lu), view(permutation), view(info));
  if (*data_of<std::int64_t>(info) != 0) return false;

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
                                  Strided<const Real>);
template void add_product_by_rule(Strided<Real>, const Real&, Strided<const Real>,
                                  Strided<const double>);
template void add_product_by_rule(Strided<Real>, const Real&, Strided<const double>,
                                  Strided<const Real>);
template void substitute_by_rule(Strided<const Real>, bool, Strided<Real>);
template void substitute_by_rule(Strided<const double>, bool, Strided<Real>);

}  // namespace leangrad::detail
