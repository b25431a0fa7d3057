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
#include "leangrad/distributions/continuous.hpp"
#include "leangrad/distributions/discrete.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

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

Expr of_odds(const Odds& p, const Odds& q) {
  return relative(p.p, p.log_p, q.log_p) + relative(p.q, p.log_q, q.log_q);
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

Expr geometrics(const Form& p, const Form& q) { return of_odds(p.odds, q.odds) / p.odds.p; }

Expr poissons(const Form& p, const Form& q) { return relative(p.a, p.b, q.b) - (p.a - q.a); }

Expr laplaces(const Form& p, const Form& q) {
  const Expr gap = where(p.a < q.a, q.a - p.a, p.a - q.a);
  return log(q.b) - log(p.b) + (gap + p.b * exp(-gap / p.b)) / q.b - 1;
}

Expr cauchys(const Form& p, const Form& q) {
  return log1p((square(p.b - q.b) + square(p.a - q.a)) / (4 * p.b * q.b));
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

struct Member {
  const Family& (*family)();
  const char* kind;
  Expr (*divergence)(const Form& p, const Form& q);
  Form (*form)(Exprs parameters) = as_given;
};

constexpr auto of_probs = with_odds<Odds::of_probability>;
constexpr auto of_logits = with_odds<Odds::of_logit>;

constexpr std::array members{
    Member{Normal::family, "normal", normals},
    Member{LogNormal::family, "log-normal", normals},
    Member{HalfNormal::family, "half-normal", normals,
           [](Exprs p) {
             return Form{0, p[0]};
           }},
    Member{Gamma::family, "gamma", gammas},
    Member{Exponential::family, "gamma", gammas,
           [](Exprs p) {
             return Form{1, p[0]};
           }},
    Member{Chi2::family, "gamma", gammas,
           [](Exprs p) {
             return Form{0.5 * p[0], 0.5};
           }},
    Member{InverseGamma::family, "inverse gamma", gammas},
    Member{Beta::family, "beta", betas},
    Member{Laplace::family, "Laplace", laplaces},
    Member{Cauchy::family, "Cauchy", cauchys},
    Member{Uniform::family, "uniform", uniforms},
    Member{Gumbel::family, "Gumbel", gumbels},
    Member{Pareto::family, "Pareto", paretos},
    Member{Weibull::family, "Weibull", weibulls},
    Member{Bernoulli::family, "binomial", binomials, of_probs},
    Member{Bernoulli::logits_family, "binomial", binomials, of_logits},
    Member{Binomial::family, "binomial", binomials, of_probs},
    Member{Binomial::logits_family, "binomial", binomials, of_logits},
    Member{Geometric::family, "geometric", geometrics, of_probs},
    Member{Geometric::logits_family, "geometric", geometrics, of_logits},
    Member{Poisson::family, "Poisson", poissons,
           [](Exprs p) {
             return Form{p[0], log(p[0])};
           }},
    Member{Poisson::log_rate_family, "Poisson", poissons,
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

bool is_normal(const Law& law) { return member_of(law) == members.data(); }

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

// The mean and the Cholesky factor, also of independent Normals that were joined into vectors.
std::pair<Tensor, Tensor> gaussian_of(const Batch& batch, DType dtype) {
  if (const auto* law = dynamic_cast<const GaussianLaw*>(batch.law.get())) {
    const Tensors p = law->parameters(batch, dtype);
    return {p[0], tril(law->factor(p))};
  }
  const auto vectors = [&](const Tensor& x) {
    return cast(batch.mask.defined() ? where(batch.mask, x, 1) : x, dtype);
  };
  const Tensor scale = expand_to(tensor_for(*batch.law->parameter("scale"), dtype), batch.shape);
  return {vectors(Distribution(batch).mean()),
          unsqueeze(vectors(scale), -1) * eye(batch.shape[-1], {.dtype = dtype})};
}

Tensor of_gaussians(const Batch& p, const Batch& q, DType dtype) {
  const auto [p_loc, p_root] = gaussian_of(p, dtype);
  const auto [q_loc, q_root] = gaussian_of(q, dtype);
  const Tensor spread = squared_distance(whitened(q_root, p_root)) - p_root.size(-1);
  return log_volume_of(q_root) - log_volume_of(p_root) +
         0.5 * (spread + squared_distance(whitened(q_root, unsqueeze(p_loc - q_loc, -1))));
}

Tensor of_choices(const Batch& p, const Batch& q, DType dtype) {
  static const Program& term =
      define_program(name, 2, [](Exprs in) { return relative(exp(in[0]), in[0], in[1]); });
  const auto logits = [&](const Batch& batch) {
    const auto& law = static_cast<const ChoiceLaw&>(*batch.law);
    return law.logits(law.parameters(batch, dtype));
  };
  const Tensor from = logits(p);
  const Tensor to = logits(q);
  if (from.size(-1) != to.size(-1))
    fail<ShapeError>(name, "both must have as many categories, got ", from.size(-1), " and ",
                     to.size(-1));
  return sum(pointwise(term, from, to), -1);
}

Tensor of_dirichlets(const Batch& p, const Batch& q, DType dtype) {
  static const Program& term = define_program(name, 4, [](Exprs in) {
    return gammas({in[0], in[1]}, {in[2], in[3]});
  });
  const Tensor a = static_cast<const JointLaw&>(*p.law).parameters(p, dtype)[0];
  const Tensor b = static_cast<const JointLaw&>(*q.law).parameters(q, dtype)[0];
  const Tensor n = sum(a, -1);
  const Tensor m = sum(b, -1);
  return sum(pointwise(term, a, unsqueeze(n, -1), b, unsqueeze(m, -1)), -1) -
         pointwise(term, n, n, m, m);
}

template <class L>
bool is_a(const Batch& batch) {
  return dynamic_cast<const L*>(batch.law.get()) != nullptr;
}

bool is_named(const Batch& batch, std::string_view family) {
  return !is_a<FamilyLaw>(batch) && batch.law->name == family;
}

// For each entry of two batches that have one shape and one mask.
Tensor terms_of(const Batch& p, const Batch& q, DType dtype) {
  const Member* first = member_of(*p.law);
  const Member* second = member_of(*q.law);
  if (first != nullptr && second != nullptr && std::string_view(first->kind) == second->kind)
    return of_members(*first, *second, p, q);
  if (is_a<GaussianLaw>(p) && is_a<GaussianLaw>(q)) return of_gaussians(p, q, dtype);
  if (is_a<ChoiceLaw>(p) && is_a<ChoiceLaw>(q)) return of_choices(p, q, dtype);
  if (is_named(p, "Dirichlet") && is_named(q, "Dirichlet")) return of_dirichlets(p, q, dtype);
  fail<TypeError>(name, "there is no closed form for ", p.law->name, " and ", q.law->name);
}

}  // namespace

Tensor kl_divergence(const Distribution& p, const Distribution& q) {
  if (p.event_shape() != q.event_shape()) {
    fail<ShapeError>(name, "both must have one event shape, got ", p.event_shape(), " and ",
                     q.event_shape());
  }
  const Shape shape = broadcast(name, p.batch_shape(), q.batch_shape());
  const DType dtype = real_dtype(std::max(p.batch().law->dtype, q.batch().law->dtype), {});
  if (p.batch().is_all_masked || q.batch().is_all_masked) return filled(shape, 0, dtype);
  Batch from = p.expand(shape).batch();
  Batch to = q.expand(shape).batch();
  if (from.joined == to.joined) from.mask = to.mask = both(from.mask, to.mask);

  // As in Pyro, a point mass counts as having no entropy.
  if (is_named(from, "Delta") && (from.joined == to.joined || !from.mask.defined()))
    return -Distribution(to).log_prob(p.mean());
  if (from.joined == to.joined)
    return total_of_events(from, cast(terms_of(from, to, dtype), dtype));

  Batch& vectors = from.joined < to.joined ? from : to;
  Batch& numbers = from.joined < to.joined ? to : from;
  if (!is_a<GaussianLaw>(vectors) || !is_normal(*numbers.law) || numbers.mask.defined()) {
    fail<TypeError>(name, "there is no closed form for ", from.law->name, " and ", to.law->name,
                    " with these events and masks");
  }
  numbers.mask = with_inner_axes(vectors.mask, 1);
  return total_of_events(vectors, of_gaussians(from, to, dtype));
}

}  // namespace leangrad::distributions
