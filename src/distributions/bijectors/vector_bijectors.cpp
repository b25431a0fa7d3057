// The bijections of vectors. Each entry of the image depends only on the entries up to it, so the
// Jacobian is triangular.
#include <cmath>
#include <utility>

#include "autodiff/rules/pointwise.hpp"
#include "core/fail.hpp"
#include "distributions/base/formulas.hpp"
#include "distributions/bijectors/bijector.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/cumulative.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/indexing.hpp"
#include "leangrad/ops/pad.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "ops/batch_shape.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

Tensor first_of(const Tensor& x) { return slice(x, -1, 0, 1); }
Tensor after_first(const Tensor& x) { return slice(x, -1, 1, x.size(-1)); }
Tensor before_last(const Tensor& x) { return slice(x, -1, 0, -1); }
Tensor log_steps(const Point& y) {
  if (y.log_steps.defined()) return y.log_steps;
  return log(after_first(y.value.tensor) - before_last(y.value.tensor));
}

// Along the last axis, what `accumulate` makes of the entries from each one on.
Tensor from_the_end(Tensor (*accumulate)(const Tensor&, std::int64_t), const Tensor& x) {
  return flip(accumulate(flip(x, -1), -1), -1);
}

struct Ordered final : Bijector {
  Ordered() : Bijector("OrderedTransform", 1, constraints::ordered_vector.region()) {}

  Tensor forward(const Tensor& x) const override {
    return cumsum(cat({first_of(x), exp(after_first(x))}, -1), -1);
  }
  Tensor inverse(const Point& y) const override {
    return cat({first_of(y.value.tensor), log_steps(y)}, -1);
  }
  Tensor log_det(const Tensor& x) const override { return sum(after_first(x), -1); }
  void add_logs(const Tensor& x, Point& y) const override { y.log_steps = after_first(x); }
};

struct PositiveOrdered final : Bijector {
  PositiveOrdered()
      : Bijector("PositiveOrderedTransform", 1, constraints::positive_ordered_vector.region()) {}

  Tensor forward(const Tensor& x) const override { return cumsum(exp(x), -1); }
  Tensor inverse(const Point& y) const override {
    const Tensor logs = y.known_log();
    return cat({logs.defined() ? first_of(logs) : log(first_of(y.value.tensor)), log_steps(y)}, -1);
  }
  Tensor log_det(const Tensor& x) const override { return sum(x, -1); }
  void add_logs(const Tensor& x, Point& y) const override {
    y.lower = {0.0, logcumsumexp(x, -1)};
    y.log_steps = after_first(x);
  }
};

struct StickBreaking final : Bijector {
  StickBreaking() : Bijector("StickBreakingTransform", 1, constraints::simplex.region()) {}

  Tensor forward(const Tensor& x) const override { return exp(logs(x)); }
  Tensor inverse(const Point& y) const override {
    const Tensor& pieces = y.value.tensor;
    const Tensor known = y.known_log();
    const Tensor log_odds =
        known.defined() ? before_last(known) - from_the_end(logcumsumexp, after_first(known))
                        : log(before_last(pieces)) - log(from_the_end(cumsum, after_first(pieces)));
    return log_odds + offsets(log_odds);
  }
  Tensor log_det(const Tensor& x) const override { return sum(logs(x), -1); }
  void add_logs(const Tensor& x, Point& y) const override { y.lower = {0.0, logs(x)}; }

  Shape forward_shape(const Shape& x) const override {
    Shape y = Bijector::forward_shape(x);
    ++y[-1];
    return y;
  }
  Shape inverse_shape(const Shape& y) const override {
    Shape x = Bijector::forward_shape(y);
    if (--x[-1] < 0) fail<ShapeError>(name, "a simplex must not be empty, got shape ", y);
    return x;
  }

 private:
  // The logarithm of the number of pieces after each break.
  static Tensor offsets(const Tensor& x) {
    return log(leangrad::arange(static_cast<double>(x.size(-1)), 0, -1, {.dtype = x.dtype()}));
  }

  // Each piece is its share of what the earlier breaks left.
  static Tensor logs(const Tensor& x) {
    const Tensor log_odds = x - offsets(x);
    return pad(logsigmoid(log_odds), {0, 1}) + pad(cumsum(logsigmoid(-log_odds), -1), {1, 0});
  }
};

struct CorrCholesky final : Bijector {
  CorrCholesky() : Bijector("CorrCholeskyTransform", 1, constraints::corr_cholesky.region()) {}

  Tensor forward(const Tensor& x) const override {
    const Tensor lower = as_triangle(x);
    return (tanh(lower) + eye(lower.size(-1), {.dtype = x.dtype()})) * exp(log_remainders(lower));
  }
  // An entry over the length of the rest of its row is sinh(x).
  Tensor inverse(const Point& y) const override {
    const Program& from_logs = static_program(name, 3, [](Exprs in) {
      const auto [entry, rest, log_diagonal] = std::array{in[0], in[1], in[2]};
      const Expr log_length = where(rest > 1e-30, 0.5 * log(rest + exp(2 * log_diagonal)),
                                    0.5 * logaddexp(log(rest), 2 * log_diagonal));
      const Expr log_sinh = log(abs(entry)) - log_length;
      return where(log_sinh > 20, sign(entry) * (log_sinh + ln2), asinh(entry * exp(-log_length)));
    });
    const Tensor& factor = y.value.tensor;
    const bool has_logs = y.log_diagonal.defined();
    const Tensor squares = square(tril(factor, has_logs ? -1 : 0));
    const Tensor rest = as_vector(pad(from_the_end(cumsum, after_first(squares)), {0, 1}));
    if (!has_logs) return asinh(as_vector(factor) * rsqrt(rest));
    return pointwise(from_logs, as_vector(factor), rest,
                     as_vector(expand_to(unsqueeze(y.log_diagonal, -1), factor.shape())));
  }
  Tensor log_det(const Tensor& x) const override {
    return sum(2 * log_sech(x) + as_vector(log_remainders(as_triangle(x))), -1);
  }
  void add_logs(const Tensor& x, Point& y) const override {
    y.log_diagonal = diagonal(log_remainders(as_triangle(x)), 0, -2, -1);
  }

  Shape forward_shape(const Shape& x) const override {
    const std::int64_t entries = Bijector::forward_shape(x)[-1];
    const std::int64_t n = std::llround(0.5 + std::sqrt(0.25 + 2 * static_cast<double>(entries)));
    if (n * (n - 1) / 2 != entries)
      fail<ShapeError>(name, "the last axis must have a size n (n - 1) / 2, got shape ", x);
    return joined(name, axes_between(x, 0, x.rank() - 1), {n, n});
  }
  Shape inverse_shape(const Shape& y) const override {
    if (y.rank() < 2 || y[-1] != y[-2] || y[-1] == 0)
      fail<ShapeError>(name, "its inverse takes square matrices, got shape ", y);
    return joined(name, axes_between(y, 0, y.rank() - 2), y[-1] * (y[-1] - 1) / 2);
  }

 private:
  static Tensor log_sech(const Tensor& x) {
    const Program& program = static_program("CorrCholeskyTransform", 1, [](Exprs in) {
      return where(abs(in[0]) < 1, 0.5 * log1p(-square(tanh(in[0]))),
                   ln2 - logaddexp(in[0], -in[0]));
    });
    return pointwise(program, x);
  }

  // The logarithm of the length that is left for each entry of a row and those after it.
  static Tensor log_remainders(const Tensor& lower) {
    return pad(before_last(cumsum(log_sech(lower), -1)), {1, 0});
  }

  // Row by row, the positions below the diagonal of a flattened matrix.
  static Tensor positions(std::int64_t n) {
    std::vector<std::int64_t> list;
    for (std::int64_t row = 1; row < n; ++row) {
      for (std::int64_t column = 0; column < row; ++column) list.push_back(row * n + column);
    }
    return tensor(list);
  }

  Tensor as_vector(const Tensor& matrix) const {
    const std::int64_t n = matrix.size(-1);
    return index_select(reshape(matrix, joined(name, batch_of(matrix), n * n)), -1, positions(n));
  }

  Tensor as_triangle(const Tensor& x) const {
    const Shape shape = forward_shape(x.shape());
    Tensor blank = zeros(joined(name, batch_of(x, 1), shape[-1] * shape[-1]), {.dtype = x.dtype()});
    return reshape(index_add(std::move(blank), -1, positions(shape[-1]), x), shape);
  }
};

}  // namespace

OrderedTransform::OrderedTransform() : Transform(chain_of<Ordered>()) {}

PositiveOrderedTransform::PositiveOrderedTransform() : Transform(chain_of<PositiveOrdered>()) {}

StickBreakingTransform::StickBreakingTransform() : Transform(chain_of<StickBreaking>()) {}

CorrCholeskyTransform::CorrCholeskyTransform() : Transform(chain_of<CorrCholesky>()) {}

}  // namespace leangrad::distributions
