// Families that are forms of one kind share one formula, in that kind's own parameters.
#include <algorithm>
#include <atomic>

#include "autodiff/linear.hpp"
#include "autodiff/pointwise.hpp"
#include "core/fail.hpp"
#include "distributions/choice_law.hpp"
#include "distributions/family_law.hpp"
#include "distributions/gaussian_law.hpp"
#include "distributions/large_shapes.hpp"
#include "distributions/transformed.hpp"
#include "leangrad/distributions/continuous.hpp"
#include "leangrad/distributions/discrete.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "ops/batch.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

constexpr const char* name = "kl_divergence";

// Two numbers, or one and some odds.
struct Form {
  Expr a, b;
  Odds odds = {};
};

Form as_given(Exprs p) { return {p[0], p[1]}; }
template <Odds (*odds)(Expr)>
Form with_odds(Exprs p) {
  return {p.size() > 1 ? p[0] : 1, {}, odds(p.back())};
}

// p log(p / q), given the logarithms. It is infinite where only q is zero.
Expr relative(Expr p, Expr log_p, Expr log_q) {
  return where(log_p > -infinity, where(log_q > -infinity, p * (log_p - log_q), infinity), 0);
}

// That, less p - q. It is never negative, and keeps its digits where p and q are close.
Expr deviance(Expr p, Expr log_p, Expr q, Expr log_q) {
  const auto [applies, central] = central_deviance(p, q);
  return where(applies, central, relative(p, log_p, log_q) - (p - q));
}

Expr of_odds(const Odds& p, const Odds& q) {
  return deviance(p.p, p.log_p, q.p, q.log_p) + deviance(p.q, p.log_q, q.q, q.log_q);
}

Expr normals(const Form& p, const Form& q) {
  const Expr r = log(p.b) - log(q.b);
  return 0.5 * (expm1(2 * r) + square(standardise(p.a, q.a, q.b))) - r;
}

// From the density of q at the mean of p, so that large shapes do not cancel.
Expr gammas(const Form& p, const Form& q) {
  return -log_gamma_entropy(p.a) - q.a * log_gamma_bias(p.a) -
         log_gamma_kernel(q.a, q.b / p.b * p.a, log(q.b) - log(p.b) + log(p.a));
}

// Gamma variables are their shares, which are Dirichlet, and an independent sum.
Expr betas(const Form& p, const Form& q) {
  const Expr n = p.a + p.b;
  const Expr m = q.a + q.b;
  return gammas({p.a, n}, {q.a, m}) + gammas({p.b, n}, {q.b, m}) - gammas({n, n}, {m, m});
}

// The last input of each kernel here is the mask.
Expr observed() { return Trace::current().inputs().back(); }

Expr binomials(const Form& p, const Form& q) {
  Trace::current().require(p.a == q.a, "both must have one total_count", p.a, observed());
  return mul0(p.a, of_odds(p.odds, q.odds));
}

// The deviance of e^t from 1, for what underflows or overflows but for its logarithm.
Expr exp_excess(Expr t) { return deviance(1, 0, exp(t), t); }

Expr geometrics(const Form& p, const Form& q) {
  return where(maximum(p.odds.p, q.odds.p) < 1e-30, exp_excess(q.odds.log_p - p.odds.log_p),
               of_odds(p.odds, q.odds) / p.odds.p);
}

Expr poissons(const Form& p, const Form& q) {
  return where(p.a < infinity, deviance(p.a, p.b, q.a, q.b), mul0(p.a, exp_excess(q.b - p.b)));
}

Expr laplaces(const Form& p, const Form& q) {
  const Expr gap = where(p.a < q.a, q.a - p.a, p.a - q.a);
  return log(q.b) - log(p.b) + (gap + p.b * exp(-gap / p.b)) / q.b - 1;
}

Expr cauchys(const Form& p, const Form& q) {
  const Expr unit = 2 * sqrt(p.b) * sqrt(q.b);
  const Expr excess = square((p.b - q.b) / unit) + square((p.a - q.a) / unit);
  return where(excess < infinity, log1p(excess),
               2 * (log(hypot(p.b - q.b, p.a - q.a)) - log(unit)));
}

Expr uniforms(const Form& p, const Form& q) {
  return where(q.a <= p.a && p.b <= q.b, log((q.b - q.a) / (p.b - p.a)), infinity);
}

Expr gumbels(const Form& p, const Form& q) {
  const Expr ratio = p.b / q.b;
  const Expr shift = standardise(p.a, q.a, q.b);
  return -log(ratio) + egamma * (ratio - 1) + shift + expm1(lgamma(1 + ratio) - shift);
}

Expr paretos(const Form& p, const Form& q) {
  return where(p.a >= q.a, q.b * log(p.a / q.a) + q.b / p.b - 1 - log(q.b / p.b), infinity);
}

Expr weibulls(const Form& p, const Form& q) {
  const Expr ratio = q.b / p.b;
  const Expr shift = q.b * (log(p.a) - log(q.a));
  return -log(ratio) + egamma * (ratio - 1) - shift + expm1(lgamma(1 + ratio) + shift);
}

enum class Kind : std::uint8_t {
  normal,
  log_normal,
  half_normal,
  gamma,
  inverse_gamma,
  beta,
  laplace,
  cauchy,
  uniform,
  gumbel,
  pareto,
  weibull,
  binomial,
  geometric,
  poisson
};

struct Member {
  const Family& (*family)();
  Kind kind;
  Expr (*divergence)(const Form& p, const Form& q);
  Form (*form)(Exprs parameters) = as_given;
};

constexpr auto of_probs = with_odds<Odds::of_probability>;
constexpr auto of_logits = with_odds<Odds::of_logit>;

constexpr std::array members{
    Member{Normal::family, Kind::normal, normals},
    Member{LogNormal::family, Kind::log_normal, normals},
    Member{HalfNormal::family, Kind::half_normal, normals,
           [](Exprs p) {
             return Form{0, p[0]};
           }},
    Member{Gamma::family, Kind::gamma, gammas},
    Member{Exponential::family, Kind::gamma, gammas,
           [](Exprs p) {
             return Form{1, p[0]};
           }},
    Member{Chi2::family, Kind::gamma, gammas,
           [](Exprs p) {
             return Form{0.5 * p[0], 0.5};
           }},
    Member{InverseGamma::family, Kind::inverse_gamma, gammas},
    Member{Beta::family, Kind::beta, betas},
    Member{Laplace::family, Kind::laplace, laplaces},
    Member{Cauchy::family, Kind::cauchy, cauchys},
    Member{Uniform::family, Kind::uniform, uniforms},
    Member{Gumbel::family, Kind::gumbel, gumbels},
    Member{Pareto::family, Kind::pareto, paretos},
    Member{Weibull::family, Kind::weibull, weibulls},
    Member{Bernoulli::family, Kind::binomial, binomials, of_probs},
    Member{Bernoulli::logits_family, Kind::binomial, binomials, of_logits},
    Member{Binomial::family, Kind::binomial, binomials, of_probs},
    Member{Binomial::logits_family, Kind::binomial, binomials, of_logits},
    Member{Geometric::family, Kind::geometric, geometrics, of_probs},
    Member{Geometric::logits_family, Kind::geometric, geometrics, of_logits},
    Member{Poisson::family, Kind::poisson, poissons,
           [](Exprs p) {
             return Form{p[0], log(p[0])};
           }},
    Member{Poisson::log_rate_family, Kind::poisson, poissons,
           [](Exprs p) {
             return Form{exp(p[0]), p[0]};
           }},
};

const Member* member_of(const Law& law) {
  const auto* univariate = dynamic_cast<const FamilyLaw*>(&law);
  const auto* found = std::ranges::find_if(members, [&](const Member& each) {
    return univariate != nullptr && &each.family().programs() == &univariate->family;
  });
  return found != members.end() ? found : nullptr;
}

bool is_normal(const Law& law) {
  const Member* member = member_of(law);
  return member != nullptr && member->kind == Kind::normal;
}

Tensor of_members(const Member& first, const Member& second, const Batch& p, const Batch& q) {
  static std::array<std::array<std::atomic<const Program*>, members.size()>, members.size()>
      programs;
  const auto parameters_of = [](const Batch& batch) -> const auto& {
    const auto& law = static_cast<const FamilyLaw&>(*batch.law);
    law.validate(batch);
    return law.parameters;
  };
  const auto& from = parameters_of(p);
  const auto& to = parameters_of(q);
  SmallVector<Argument> arguments;
  for (const Held& each : from) arguments.push_back(argument_for(each));
  for (const Held& each : to) arguments.push_back(argument_for(each));
  arguments.push_back(p.mask.defined() ? Argument::of(p.mask) : Argument::of(true));
  const auto body = [&](Exprs in) {
    return first.divergence(first.form(in.first(from.size())),
                            second.form(in.subspan(from.size(), to.size())));
  };
  return pointwise({define_once(programs[&first - members.data()][&second - members.data()], name,
                                arguments.size(), body),
                    span_of(arguments)});
}

template <class L>
bool is_a(const Batch& batch) {
  return dynamic_cast<const L*>(batch.law.get()) != nullptr;
}

struct Gaussian {
  Gaussian(const Batch& batch, DType dtype)
      : law(static_cast<const GaussianLaw&>(*batch.law)),
        parameters(law.parameters(batch, dtype, Replace::all)),
        loc(parameters[0]),
        metric(law.metric(parameters)) {}

  const GaussianLaw& law;
  Tensors parameters;
  Tensor loc;
  Metric metric;
};

// Independent Normals that were joined into vectors, under a mask of whole vectors.
struct Diagonal {
  Diagonal(Batch batch, const Tensor& mask, DType dtype) {
    const auto& law = static_cast<const FamilyLaw&>(*batch.law);
    batch.mask = with_inner_axes(mask, 1);
    law.validate(batch);
    const auto vectors = [&](const Held& given) {
      const Shape shape = broadcast(name, shape_of(given), batch.shape[-1]);
      return defused(expand_to(tensor_for(given, dtype), shape), 1, 1.0, mask);
    };
    loc = vectors(law.parameters[0]);
    scale = vectors(law.parameters[1]);
  }

  Tensor loc, scale;
};

Tensor of_gaussians(const Gaussian& p, const Gaussian& q, const Tensor& mask) {
  const Tensor root = tril(p.law.factor(p.parameters));
  const Tensor spread = squared_distance(q.metric.whiten(root)) - root.size(-1);
  return q.metric.log_volume - p.metric.log_volume +
         0.5 * (spread + q.metric.between(p.loc, q.loc, mask));
}

Tensor of_gaussians(const Diagonal& p, const Gaussian& q, const Tensor& mask) {
  static const Program& term = define_program(
      name, 2, [](Exprs in) { return 0.5 * (square(in[0]) * in[1] - 1) - log(in[0]); });
  const Tensor identity = eye(q.loc.size(-1), {.dtype = q.loc.dtype()});
  const Tensor precisions = sum(square(q.metric.whiten(identity)), -2);
  return q.metric.log_volume + sum_over_last(name, term, p.scale, precisions) +
         0.5 * q.metric.between(p.loc, q.loc, mask);
}

Tensor of_gaussians(const Gaussian& p, const Diagonal& q) {
  static const Program& term = define_program(name, 4, [](Exprs in) {
    const auto [p_loc, variance, q_loc, scale] = std::array{in[0], in[1], in[2], in[3]};
    return 0.5 * (variance / square(scale) + square(standardise(p_loc, q_loc, scale)) - 1) +
           log(scale);
  });
  return sum_over_last(name, term, p.loc, p.law.variance(p.parameters), q.loc, q.scale) -
         p.metric.log_volume;
}

Tensor of_choices(const Batch& p, const Batch& q, DType dtype) {
  static const Program& term =
      define_program(name, 2, [](Exprs in) { return relative(exp(in[0]), in[0], in[1]); });
  const auto logits = [&](const Batch& batch) {
    const auto& law = static_cast<const ChoiceLaw&>(*batch.law);
    return law.logits(law.parameters(batch, dtype, Replace::all));
  };
  const Tensor from = logits(p);
  const Tensor to = logits(q);
  if (from.size(-1) != to.size(-1))
    fail<ShapeError>(name, "both must have as many categories, got ", from.size(-1), " and ",
                     to.size(-1));
  return sum_over_last(name, term, from, to);
}

Tensor of_dirichlets(const Batch& p, const Batch& q, DType dtype) {
  static const Program& term = define_program(name, 4, [](Exprs in) {
    return gammas({in[0], in[1]}, {in[2], in[3]});
  });
  const Tensor a = static_cast<const JointLaw&>(*p.law).parameters(p, dtype, Replace::all)[0];
  const Tensor b = static_cast<const JointLaw&>(*q.law).parameters(q, dtype, Replace::all)[0];
  const Tensor n = sum(a, -1);
  const Tensor m = sum(b, -1);
  return sum_over_last(name, term, a, unsqueeze(n, -1), b, unsqueeze(m, -1)) -
         pointwise(term, n, n, m, m);
}

bool is_dirichlet(const Batch& batch) {
  return is_a<JointLaw>(batch) && batch.law->support().kind == Region::Kind::simplex;
}

[[noreturn]] void fail_for_events(const Batch& p, const Batch& q) {
  fail<TypeError>(name, "there is no closed form for ", p.law->name, " and ", q.law->name,
                  " with these events and masks");
}

// As in Pyro, a point mass counts as having no entropy.
Tensor of_point_mass(const Batch& p, Batch q, const Tensor& point) {
  Tensor mask = p.mask;
  for (int axis = q.joined; axis < p.joined && mask.defined() && mask.dim() > 0; ++axis) {
    if (mask.size(-1) != 1) fail_for_events(p, q);
    mask = squeeze(mask, -1);
  }
  q.mask = both(q.mask, with_inner_axes(mask, std::max(q.joined - p.joined, 0)));
  return -Distribution(q).log_prob(point);
}

// For each entry of two batches that have one shape and one mask.
Tensor terms_of(const Batch& p, const Batch& q, DType dtype) {
  const Member* first = member_of(*p.law);
  const Member* second = member_of(*q.law);
  if (first != nullptr && second != nullptr && first->kind == second->kind)
    return of_members(*first, *second, p, q);
  if (is_a<GaussianLaw>(p) && is_a<GaussianLaw>(q))
    return of_gaussians(Gaussian(p, dtype), Gaussian(q, dtype), p.mask);
  if (is_a<ChoiceLaw>(p) && is_a<ChoiceLaw>(q)) return of_choices(p, q, dtype);
  if (is_dirichlet(p) && is_dirichlet(q)) return of_dirichlets(p, q, dtype);
  fail<TypeError>(name, "there is no closed form for ", p.law->name, " and ", q.law->name);
}

}  // namespace

Tensor kl_divergence(const Distribution& p, const Distribution& q) {
  if (p.event_shape() != q.event_shape()) {
    fail<ShapeError>(name, "both must have one event shape, got ", p.event_shape(), " and ",
                     q.event_shape());
  }
  const DeviceScope outer = beside(q.batch());
  const DeviceScope scope = beside(p.batch());
  const Shape shape = broadcast(name, p.batch_shape(), q.batch_shape());
  const DType dtype = real_dtype(std::max(p.batch().law->dtype, q.batch().law->dtype), {});
  if (p.batch().is_all_masked || q.batch().is_all_masked) return filled(shape, 0, dtype);
  Batch from = p.expand(shape).batch();
  Batch to = q.expand(shape).batch();
  if (from.joined == to.joined) from.mask = to.mask = both(from.mask, to.mask);

  if (from.law->is_point_mass()) return of_point_mass(from, to, p.mean());
  if (const auto bases = bases_under_one_transform(from, to))
    return kl_divergence(bases->first, bases->second);
  if (from.joined == to.joined)
    return total_of_events(from, cast(terms_of(from, to, dtype), dtype));

  const Batch& vectors = from.joined < to.joined ? from : to;
  const Batch& numbers = from.joined < to.joined ? to : from;
  if (!is_a<GaussianLaw>(vectors) || !is_normal(*numbers.law) || numbers.mask.defined())
    fail_for_events(from, to);
  const Gaussian full(vectors, dtype);
  const Diagonal diagonal(numbers, vectors.mask, dtype);
  return total_of_events(vectors, from.joined < to.joined
                                      ? of_gaussians(full, diagonal)
                                      : of_gaussians(diagonal, full, vectors.mask));
}

}  // namespace leangrad::distributions
