// x = loc + W s + noise, for a short standard normal s. Only matrices of its size are factored.
#include "core/layout.hpp"
#include "distributions/base/formulas.hpp"
#include "distributions/multivariate/gaussian_law.hpp"
#include "leangrad/distributions/multivariate.hpp"
#include "leangrad/linalg/factor.hpp"
#include "leangrad/linalg/solve.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "ops/batch_shape.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

class LowRankLaw final : public GaussianLaw {
 public:
  LowRankLaw(const Operand& loc, const Tensor& cov_factor, const Operand& cov_diag)
      : GaussianLaw("LowRankMultivariateNormal") {
    event_shape = size_of("cov_factor", cov_factor, -2);
    add({"loc", Held(name, loc), event_shape, constraints::finite});
    add({"cov_factor", cov_factor, {event_shape[0], cov_factor.size(-1)}, constraints::finite});
    add({"cov_diag", Held(name, cov_diag), event_shape, constraints::positive});
  }

  // Forming the covariance would round away noise that is small beside the factors.
  Tensor factor(const Tensors& p) const override {
    const Tensor noise = unsqueeze(sqrt(p[2]), -1) * eye(event_shape[0], {.dtype = p[2].dtype()});
    const Shape batch = broadcast(name, batch_of(p[1]), batch_of(noise));
    const Tensor stacked =
        cat({with_batch(name, transpose(p[1]), batch), with_batch(name, noise, batch)}, -2);
    return transpose(qr(stacked).r);
  }

  // In units of the noise, the distance is the least |s|^2 + |y - W s|^2. Unlike Woodbury's
  // difference, it cannot cancel.
  Metric metric(const Tensors& p) const override {
    const Tensor unit = unsqueeze(rsqrt(p[2]), -1);
    const Tensor w = p[1] * unit;
    const Tensor root = cholesky(matmul(transpose(w), w) + eye(w.size(-1), {.dtype = w.dtype()}));
    const auto whiten = [=](const Tensor& columns) {
      Tensor y = columns * unit;
      const Tensor s = cholesky_solve(root, matmul(transpose(w), y));
      y = y - matmul(w, s);
      return cat({s, y}, -2);
    };
    return {batch_of(w), whiten, log_volume_of(root) + 0.5 * sum(log(p[2]), -1)};
  }

 private:
  Point draw(const Request& request, const Tensors& p) const override {
    const auto noise = [&](const Shape& event) {
      return randn(request.generator, joined(name, request.shape, event), {.dtype = request.dtype});
    };
    const Tensor shared = squeeze(matmul(p[1], noise({p[1].size(-1), 1})), -1);
    return {p[0] + shared + sqrt(p[2]) * noise(event_shape)};
  }

  Tensor variance(const Tensors& p) const override { return sum(square(p[1]), -1) + p[2]; }
};

}  // namespace

LowRankMultivariateNormal::LowRankMultivariateNormal(const Operand& loc, const Tensor& cov_factor,
                                                     const Operand& cov_diag)
    : Distribution(new_batch<LowRankLaw>(loc, cov_factor, cov_diag)) {}

}  // namespace leangrad::distributions
