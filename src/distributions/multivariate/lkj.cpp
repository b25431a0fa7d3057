// The rows are independent. Row i is a unit vector whose first i entries have a density
// proportional to diagonal^(2 shape - 2), with shape = concentration + (dim - 1 - i) / 2.
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "distributions/base/formulas.hpp"
#include "distributions/base/joint_law.hpp"
#include "distributions/base/random_variates.hpp"
#include "leangrad/distributions/multivariate.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/moments.hpp"
#include "leangrad/ops/pad.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

class LkjLaw final : public JointLaw {
 public:
  LkjLaw(std::int64_t dim, const Operand& concentration) : JointLaw("LKJCholesky"), dim_(dim) {
    if (dim < 1) fail<ShapeError>(name, "dim must be at least 1, got ", dim);
    event_shape = {dim, dim};
    add({"concentration", Held(name, concentration), {}, constraints::positive});
  }

  Region support() const override { return constraints::corr_cholesky.region(); }
  bool has_rsample() const noexcept override { return true; }

 private:
  // For each row but the first, the square of its diagonal entry is Beta(shape, half).
  struct Rows {
    Tensor shape, half;

    Tensor log_normaliser() const { return half * log_pi + lbeta(shape, half) - lgamma(half); }
    Tensor mean_diagonal() const { return exp(lbeta(shape + 0.5, half) - lbeta(shape, half)); }
  };

  Rows rows(const Tensors& p) const {
    const Tensor half = 0.5 * leangrad::arange(1, dim_, {.dtype = p[0].dtype()});
    return {unsqueeze(p[0], -1) + (0.5 * static_cast<double>(dim_ - 1) - half), half};
  }

  // `first` and then `rest` along the diagonal, `below` under it, and zero above.
  Tensor triangle(double first, const Tensor& rest, const Tensor& below) const {
    const Tensor on = eye(dim_, {.dtype = boolean});
    return where(on, unsqueeze(pad(rest, {1, 0}, {.value = first}), -1), tril(below, -1));
  }

  Tensor logs_in(const Point& x) const override { return x.log_diagonal; }

  Tensor terms(const Tensor& x, const Tensor& logs, const Tensors& p,
               const Tensor& /*counted*/) const override {
    const Rows row = rows(p);
    const Tensor log_diagonal =
        slice(logs.defined() ? logs : log(diagonal(x, 0, -2, -1)), -1, 1, dim_);
    return sum(mul0(2 * (row.shape - 1), log_diagonal), -1) - sum(row.log_normaliser(), -1);
  }

  Point draw(const Request& request, const Tensors& p) const override {
    const Tensor logs =
        log_gamma_draws(request.generator, joined(name, request.shape, dim_ - 1), rows(p).shape);
    const Tensor pivots = cast(sqrt2 * exp(0.5 * logs), request.dtype);
    const Tensor vectors =
        triangle(1, kept_inside(constraints::nonnegative, pivots),
                 randn(request.generator, joined(name, request.shape, event_shape),
                       {.dtype = request.dtype}));
    const Tensor lengths = norm(vectors, -1, {.keepdim = true});
    Point factors{vectors / lengths};
    if (request.finds_logs) {
      factors.log_diagonal =
          pad(cast(0.5 * (logs + ln2), request.dtype), {1, 0}) - log(squeeze(lengths, -1));
    }
    return factors;
  }

  Tensor mean(const Tensors& p) const override {
    return triangle(1, rows(p).mean_diagonal(), zeros(event_shape, {.dtype = p[0].dtype()}));
  }
  Tensor variance(const Tensors& p) const override {
    const Rows row = rows(p);
    const Tensor below = with_inner_axes(0.5 / (p[0] + 0.5 * static_cast<double>(dim_ - 1)), 2);
    return triangle(0, row.shape / (row.shape + row.half) - square(row.mean_diagonal()),
                    below * ones(event_shape, {.dtype = p[0].dtype()}));
  }
  Tensor entropy(const Tensors& p) const override {
    const Rows row = rows(p);
    return sum(row.log_normaliser() +
                   (row.shape - 1) * (digamma(row.shape + row.half) - digamma(row.shape)),
               -1);
  }

  std::int64_t dim_;
};

}  // namespace

LKJCholesky::LKJCholesky(std::int64_t dim, const Operand& concentration)
    : Distribution(new_batch<LkjLaw>(dim, concentration)) {}

}  // namespace leangrad::distributions
