// Matrix operations on Real and Dual that compute in double, and record one rule each. A complex
// matrix comes to them as two.
#include <algorithm>
#include <array>
#include <memory>

#include "leangrad/ops/diagonal.hpp"
#include "leangrad/scalar/matrix.hpp"
#include "leangrad/scalar/stream.hpp"
#include "scalar/dense.hpp"

namespace leangrad::detail {
namespace dense {
namespace {

Tensor solved(const primitive::Solve& solve, Views operands) {
  Tensor x = allocate(name, operands[1]->shape, f64, cpu());
  run_on_views(solve, operands, std::array{&view(x)});
  return x;
}

Tensor solved(const Tensor& factor, Triangle triangle, const Tensor& b) {
  return solved({.first = triangle, .zeros = Zeros::absorbing},
                std::array{&view(factor), &view(b)});
}

/// A triangle, or else the packed LU factors of a matrix. Any tangents are those of the matrix.
struct Factor {
  Matrix matrix;
  Tensor permutation;  // Undefined for a triangle.
  bool is_unit = true;

  /// Factors the matrix in place. Gives the first pivot that is zero, or else -1.
  std::int64_t decompose() {
    permutation = allocate(name, matrix.values.size(0), i64, cpu());
    const Tensor info = allocate(name, {}, i64, cpu());
    run_primitive(primitive::Factor{Factorisation::lu}, {matrix.values},
                  {matrix.values, permutation, info});
    return *data_of<std::int64_t>(info) - 1;
  }

  Tensor solve(const Tensor& b, bool transposes, Zeros zeros) const {
    const Triangle lower{false, transposes, is_unit};
    if (!permutation.defined()) {
      return solved({.first = lower, .zeros = zeros}, std::array{&view(matrix.values), &view(b)});
    }
    const Triangle upper{true, transposes, false};
    return solved({transposes ? upper : lower, transposes ? lower : upper, true, transposes, zeros},
                  std::array{&view(matrix.values), &view(b), &view(permutation)});
  }

  // X = A^-1 B, so dX = A^-1 (dB - dA X).
  Matrix solve(const Matrix& b, bool transposes, Zeros zeros = Zeros::absorbing) const {
    Matrix x{solve(b.values, transposes, zeros), b.tangents};
    if (const Tensor& da = matrix.tangents; da.defined()) {
      x.tangents = plus(b.tangents, -product(transposes ? transposed(da) : da, x.values));
    }
    if (x.tangents.defined()) x.tangents = solve(x.tangents, transposes, Zeros::absorbing);
    return x;
  }
};

/// A matrix whose storage the stream holds.
struct Held {
  const View* values = nullptr;
  const View* tangents = nullptr;

  Matrix operator*() const { return {Access::share(values), Access::share(tangents)}; }
};

/// An operand of a rule.
template <class X>
struct Input {
  explicit Input(Strided<const X> x, Part read = Part::whole) : elements(x), part(read) {
    if constexpr (Active<X>) {
      for (std::int64_t i = 0; i < x.rows && !varies; ++i) {
        for (std::int64_t j = 0; j < columns_in(part, i, x.columns); ++j) {
          varies |= ChainRule<X>::varies(x(i, j));
        }
      }
    }
  }

  std::size_t links() const { return varies ? elements.rows * elements.columns : 0; }

  Strided<const X> elements;
  Part part;
  bool varies = false;
};

/// A rule whose outputs are one matrix. Its operands are the elements of the inputs that vary.
template <class S>
class MatrixRule : public RuleOf<S> {
 protected:
  template <class... X>
  MatrixRule(const char* rule_name, const Matrix& result, const Input<X>&... inputs)
      : shape_(result.values.shape()) {
    this->name = rule_name;
    this->outputs = static_cast<std::size_t>(result.values.numel());
    this->has_forward_form = true;
    Stream::current<S>().reserve_operands(*this, (inputs.links() + ...));
    auto link = this->linker();
    (link_all(inputs, link), ...);
  }

  const View* hold(const Tensor& x) {
    return x.defined() ? &Stream::current<S>().hold(*this, x) : nullptr;
  }

  Held hold_if(bool is_wanted, const Matrix& x) {
    return is_wanted ? Held{hold(x.values), hold(x.tangents)} : Held();
  }

  Shape shape_;

 private:
  template <class X, class Link>
  LEANGRAD_INLINE static void link_all(const Input<X>& input, [[maybe_unused]] Link& link) {
    if constexpr (Active<X>) {
      const Strided<const X> x = input.elements;
      for (std::int64_t i = 0; input.varies && i < x.rows; ++i) {
        const std::int64_t read = columns_in(input.part, i, x.columns);
        for (std::int64_t j = 0; j < read; ++j) link(x(i, j));
        for (std::int64_t j = read; j < x.columns; ++j) link(X());
      }
    }
  }
};

/// C = A B.
template <class S>
class ProductRule final : public MatrixRule<S> {
 public:
  template <class A, class B>
  ProductRule(const Matrix& c, const Input<A>& a, const Input<B>& b, const Matrix& a_values,
              const Matrix& b_values)
      : MatrixRule<S>("product", c, a, b),
        a_(this->hold_if(b.varies, a_values)),
        b_(this->hold_if(a.varies, b_values)),
        depth_(a.elements.columns) {}

  void pull(std::span<const S> dy, std::span<S> dx) const override {
    const Matrix dc = Matrix::of(this->shape_, dy);
    if (b_.values != nullptr) dx = product(dc, transposed(*b_)).write(dx);
    if (a_.values != nullptr) product(transposed(*a_), dc).write(dx);
  }

  void push(std::span<const S> dx, std::span<S> dy) const override {
    const Shape& shape = this->shape_;
    Matrix dc;
    if (b_.values != nullptr) dc = product(Matrix::of({shape[0], depth_}, dx), *b_);
    if (a_.values != nullptr) {
      const Matrix db = Matrix::of({depth_, shape[1]}, dx.last(depth_ * shape[1]));
      dc = plus(std::move(dc), product(*a_, db));
    }
    dc.write(dy);
  }

 private:
  Held a_, b_;
  std::int64_t depth_;
};

/// X = A^-1 B.
template <class S>
class SolveRule final : public MatrixRule<S> {
 public:
  template <class A, class B>
  SolveRule(const Matrix& x, const Input<A>& a, const Input<B>& b, const Factor& factor)
      : MatrixRule<S>(a.part == Part::whole ? "solve" : "triangular solve", x, a, b),
        factor_(this->hold_if(true, factor.matrix)),
        permutation_(this->hold(factor.permutation)),
        x_(this->hold_if(a.varies, x)),
        is_unit_(factor.is_unit),
        b_varies_(b.varies) {}

  void pull(std::span<const S> dy, std::span<S> dx) const override {
    const Matrix db = factor().solve(Matrix::of(this->shape_, dy), true);
    if (x_.values != nullptr) dx = product(db, transposed(*x_)).write(dx, -1);
    if (b_varies_) db.write(dx);
  }

  void push(std::span<const S> dx, std::span<S> dy) const override {
    const std::int64_t n = this->shape_[0];
    Matrix change;
    if (x_.values != nullptr) change = negated(product(Matrix::of({n, n}, dx), *x_));
    if (b_varies_) change = plus(std::move(change), Matrix::of(this->shape_, dx.last(dy.size())));
    factor().solve(change, false).write(dy);
  }

 private:
  Factor factor() const { return {*factor_, Access::share(permutation_), is_unit_}; }

  Held factor_;
  const View* permutation_;
  Held x_;
  bool is_unit_, b_varies_;
};

/// A = L U, with the rows already in order. For F = L^-1 dA U^-1, dL is L times the strictly lower
/// part of F, and dU is the rest of F times U.
template <class S>
class LuRule final : public MatrixRule<S> {
 public:
  LuRule(const Matrix& lu, const Input<Real>& a)
      : MatrixRule<S>("LU", lu, a), lu_(this->hold(lu.values)) {}

  // The wanted part of each product reads only the adjoints of its own factor.
  void pull(std::span<const S> dy, std::span<S> dx) const override {
    const Tensor lu = Access::share(lu_);
    const Tensor adjoints = Matrix::of(this->shape_, dy).values;
    const auto [l, u] = factors();
    const Tensor f = joined(product(transposed(l), adjoints), product(adjoints, transposed(u)));
    const Tensor right = solved(lu, {true, false, false}, transposed(f));
    Matrix{solved(lu, {false, true, true}, transposed(right)), {}}.write(dx);
  }

  void push(std::span<const S> dx, std::span<S> dy) const override {
    const Tensor lu = Access::share(lu_);
    const auto [l, u] = factors();
    const Tensor left = solved(lu, {false, false, true}, Matrix::of(this->shape_, dx).values);
    const Tensor f = transposed(solved(lu, {true, true, false}, transposed(left)));
    Matrix{joined(product(l, tril(f, -1)), product(triu(f), u)), {}}.write(dy);
  }

 private:
  std::pair<Tensor, Tensor> factors() const {
    const std::int64_t n = this->shape_[0];
    const std::span packed(reinterpret_cast<const double*>(lu_->data), this->outputs);
    std::pair both{Matrix::of(this->shape_, packed).values,
                   Matrix::of(this->shape_, packed).values};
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

  const View* lu_;
};

/// Records `Rule(result, more...)` if it `varies`, and calls `use(out(i, j), output)`.
template <template <class> class Rule, class T, class Use, class... More>
void record(bool varies, Strided<T> out, Use use, const Matrix& result, const More&... more) {
  using S = Inner<T>;
  NodeId node = no_node;
  if (varies) {
    auto rule = std::make_unique<Rule<S>>(result, more...);
    rule->own_bytes = sizeof(Rule<S>);
    node = Stream::current<S>().add_rule(std::move(rule));
  }
  const auto element = result.elements<S>();
  for_each_index(out, [&](std::int64_t i, std::int64_t j) {
    use(out(i, j),
        ChainRule<T>::at_node(element(i * out.columns + j), varies ? take_node(node) : no_node));
  });
}

constexpr auto assign = [](auto& element, const auto& output) { element = output; };

template <class T, class A>
void solve_with(const Factor& factor, const Input<A>& a, Strided<T> b) {
  const Input<T> right(b.read_only());
  const Matrix x = factor.solve(inner_matrix(b.read_only()), false, Zeros::ordinary);
  record<SolveRule>(a.varies || right.varies, b, assign, x, a, right, factor);
}

/// The real and imaginary parts of a matrix.
template <class T>
struct SplitComplex {
  explicit SplitComplex(Strided<const std::complex<T>> z)
      : real(z.rows, z.columns), imag(z.rows, z.columns) {
    for_each_index(z, [&](std::ptrdiff_t i, std::ptrdiff_t j) {
      real(i, j) = z(i, j).real();
      imag(i, j) = z(i, j).imag();
    });
  }
  ScratchMatrix<T> real, imag;
};

}  // namespace
}  // namespace dense

template <class T, class A, class B>
void add_product_by_rule(Strided<T> c, const T& scale, Strided<const A> a, Strided<const B> b) {
  if constexpr (ComplexNumber<T>) {
    using Part = PartOf<T>;
    const dense::SplitComplex<Part> left(a);
    const dense::SplitComplex<Part> right(b);
    const ScratchMatrix<Part> real(c.rows, c.columns);
    const ScratchMatrix<Part> imag(c.rows, c.columns);
    add_product(*real, Part(1), left.real.read_only(), right.real.read_only());
    add_product(*real, Part(-1), left.imag.read_only(), right.imag.read_only());
    add_product(*imag, Part(1), left.real.read_only(), right.imag.read_only());
    add_product(*imag, Part(1), left.imag.read_only(), right.real.read_only());
    for_each_index(c, [&](auto i, auto j) { c(i, j) += scale * T(real(i, j), imag(i, j)); });
  } else {
    const dense::Input<A> left(a);
    const dense::Input<B> right(b);
    const dense::Matrix a_values = dense::inner_matrix(a);
    const dense::Matrix b_values = dense::inner_matrix(b);
    dense::record<dense::ProductRule>(
        left.varies || right.varies, c, [&](T& total, const T& term) { total += scale * term; },
        dense::product(a_values, b_values, Zeros::ordinary), left, right, a_values, b_values);
  }
}

template <class T, class A>
void substitute_by_rule(Strided<const A> lower, bool unit_diagonal, Strided<T> b) {
  if constexpr (ComplexNumber<T>) {
    // Halving leaves most of the work to products.
    const std::ptrdiff_t half = lower.rows / 2;
    const std::ptrdiff_t rest = lower.rows - half;
    const Strided<T> top = b.block(0, 0, half, b.columns);
    const Strided<T> bottom = b.block(half, 0, rest, b.columns);
    substitute(lower.block(0, 0, half, half), false, unit_diagonal, top);
    add_product(bottom, T(-1), lower.block(half, 0, rest, half), top.read_only());
    substitute(lower.block(half, half, rest, rest), false, unit_diagonal, bottom);
  } else {
    const dense::Part part = unit_diagonal ? dense::Part::strictly_lower : dense::Part::lower;
    dense::solve_with({dense::inner_matrix(lower, part), {}, unit_diagonal},
                      dense::Input<A>(lower, part), b);
  }
}

template <class T, class A>
void solve_by_rule(Strided<const A> a, Strided<T> b) {
  dense::Factor factor{dense::inner_matrix(a), {}};
  if (const std::int64_t pivot = factor.decompose(); pivot >= 0) throw_singular_matrix(pivot);
  dense::solve_with(factor, dense::Input<A>(a), b);
}

bool factor_lu_by_rule(Strided<Real> a, std::span<int> swaps) {
  dense::Factor factor{dense::inner_matrix(a.read_only()), {}};
  if (factor.decompose() >= 0) return false;

  // Earlier swaps may have moved the wanted row on, and each has left its new place in `swaps`.
  for (int i = 0; i < a.rows; ++i) {
    auto row = static_cast<int>(data_of<std::int64_t>(factor.permutation)[i]);
    while (row < i) row = swaps[row];
    swaps[i] = row;
    if (row != i) swap_rows(a, i, row);
  }
  const dense::Input<Real> input(a.read_only());
  dense::record<dense::LuRule>(input.varies, a, dense::assign, factor.matrix, input);
  return true;
}

#define LEANGRAD_INSTANTIATE(T, A)                                                             \
  template void add_product_by_rule(Strided<T>, const T&, Strided<const A>, Strided<const T>); \
  template void substitute_by_rule(Strided<const A>, bool, Strided<T>);
#define LEANGRAD_INSTANTIATE_ALL(T)                                         \
  LEANGRAD_INSTANTIATE(T, T)                                                \
  LEANGRAD_INSTANTIATE(T, double)                                           \
  LEANGRAD_INSTANTIATE(std::complex<T>, std::complex<T>)                    \
  template void add_product_by_rule(Strided<T>, const T&, Strided<const T>, \
                                    Strided<const double>);                 \
  template void solve_by_rule(Strided<const T>, Strided<T>);                \
  template void solve_by_rule(Strided<const double>, Strided<T>);

LEANGRAD_INSTANTIATE_ALL(Real)
LEANGRAD_INSTANTIATE_ALL(Dual)

#undef LEANGRAD_INSTANTIATE_ALL
#undef LEANGRAD_INSTANTIATE

}  // namespace leangrad::detail
