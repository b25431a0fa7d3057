// x = loc + W s + noise, for a short standard normal s. Only matrices of its size are factored.
#include "core/layout.hpp"
#include "distributions/formulas.hpp"
#include "distributions/gaussian_law.hpp"
#include "leangrad/distributions/multivariate.hpp"
#include "leangrad/linalg/solve.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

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

  Tensor factor(const Tensors& p) const override {
    return cholesky(matmul(p[1], transpose(p[1])) +
                    unsqueeze(p[2], -1) * eye(event_shape[0], {.dtype = p[2].dtype()}));
  }

 private:
  // In units of the noise.
  struct Scaled {
    explicit Scaled(const Tensors& p)
        : unit(unsqueeze(rsqrt(p[2]), -1)),
          w(p[1] * unit),
          root(cholesky(matmul(transpose(w), w) + eye(w.size(-1), {.dtype = w.dtype()}))),
          log_volume(log_volume_of(root) + 0.5 * sum(log(p[2]), -1)) {}

    Tensor unit, w;
    Tensor root;  // Of the precision of s, given x.
    Tensor log_volume;
  };

  // The distance is the least |s|^2 + |y - W s|^2. Unlike Woodbury's difference, it cannot cancel.
  Tensor terms(const Tensor& x, const Tensor& /*logs*/, const Tensors& p) const override {
    const auto [unit, w, root, log_volume] = Scaled(p);
    const Tensor y = unsqueeze(x - p[0], -1) * unit;
    const Tensor s = cholesky_solve(root, matmul(transpose(w), y));
    return -0.5 * (squared_distance(s) + squared_distance(y, matmul(w, s))) -
           log_normaliser(log_volume);
  }

  Tensor draw(Generator& generator, const Shape& shape, const Tensors& p) const override {
    const TensorOptions options{.dtype = p[0].dtype()};
    const Tensor shared = squeeze(
        matmul(p[1], randn(generator, joined(name, shape, {p[1].size(-1), 1}), options)), -1);
    return p[0] + shared + sqrt(p[2]) * randn(generator, joined(name, shape, event_shape), options);
  }

  Tensor variance(const Tensors& p) const override { return sum(square(p[1]), -1) + p[2]; }
  Tensor entropy(const Tensors& p) const override { return entropy_given(Scaled(p).log_volume); }
};

}  // namespace

LowRankMultivariateNormal::LowRankMultivariateNormal(const Operand& loc, const Tensor& cov_factor,
                                                     const Operand& cov_diag)
    : Distribution(new_batch<LowRankLaw>(loc, cov_factor, cov_diag)) {}

}  // namespace leangrad::distributions
