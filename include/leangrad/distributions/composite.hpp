/// @file
/// Distributions that are made of other distributions, or of a value.
#pragma once

#include "leangrad/distributions/discrete.hpp"
#include "leangrad/distributions/distribution.hpp"
#include "leangrad/distributions/transforms.hpp"

namespace leangrad::distributions {

/// Pyro's name for `base.to_event(reinterpreted_batch_ndims)`.
class Independent : public Distribution {
 public:
  /// Counts that many of the last batch axes as part of the event.
  Independent(const Distribution& base, int reinterpreted_batch_ndims)
      : Distribution(base.to_event(reinterpreted_batch_ndims)) {}
};

/// The options of a Delta.
struct DeltaOptions {
  Operand log_density = 0.0;  ///< The log-probability of its point.
  int event_dim = 0;          ///< How many of the last axes of that point are the event.
};

/// All the mass at one point.
class Delta : public Distribution {
 public:
  /// Its draws are views of `v`, whose last `event_dim` axes are the event. Their log-probability
  /// is `log_density`, broadcast, and that of anything else is `-inf`.
  explicit Delta(const Operand& v, const Operand& log_density = 0.0, int event_dim = 0);
  /// The same, with options by name.
  Delta(const Operand& v, const DeltaOptions& options)
      : Delta(v, options.log_density, options.event_dim) {}
};

/// A flat prior: a log-density of 0 on all of a set. It has no draws.
class ImproperUniform : public Distribution {
 public:
  /// The event shape must have at least the axes of a member of `support`.
  explicit ImproperUniform(const Constraint& support, const Shape& batch_shape = {},
                           const Shape& event_shape = {});
};

/// A draw from one of several distributions.
class MixtureSameFamily : public Distribution {
 public:
  /// A Categorical chooses along the last batch axis of `component_distribution`. A value may lie
  /// outside the supports of some of the components. A mask on them must broadcast along that
  /// axis, and masks the mixture.
  MixtureSameFamily(const Distribution& mixture_distribution,
                    const Distribution& component_distribution);
};

/// Zero, or else a draw from a univariate distribution. If that is continuous, the log-probability
/// is a mass at zero and a density elsewhere.
class ZeroInflated : public Distribution {
 public:
  /// With the probability `gate` of the extra zero.
  ZeroInflated(const Distribution& base_dist, const Operand& gate);
  /// With its log-odds.
  static ZeroInflated from_gate_logits(const Distribution& base_dist, const Operand& gate_logits);

 private:
  explicit ZeroInflated(detail::Batch batch) : Distribution(std::move(batch)) {}
};

/// A ZeroInflated Poisson.
class ZeroInflatedPoisson : public ZeroInflated {
 public:
  /// With the parameter of that Poisson, and the probability of the extra zero.
  ZeroInflatedPoisson(const Operand& rate, const Operand& gate)
      : ZeroInflated(Poisson(rate), gate) {}
};

/// A ZeroInflated NegativeBinomial.
class ZeroInflatedNegativeBinomial : public ZeroInflated {
 public:
  /// With the parameters of that NegativeBinomial, and the probability of the extra zero.
  ZeroInflatedNegativeBinomial(const Operand& total_count, const Operand& probs,
                               const Operand& gate)
      : ZeroInflated(NegativeBinomial(total_count, probs), gate) {}
};

/// The image of a continuous distribution under a bijection. A mask on the base covers the Jacobian
/// too.
class TransformedDistribution : public Distribution {
 public:
  /// `transform` may also be a braced list of them, which apply in order.
  TransformedDistribution(const Distribution& base_distribution, const Transform& transform);
};

/// The same distribution on the whole space: `biject_to(d.support())` maps its draws back.
/// Its density stays accurate where that map rounds to an end of the support.
Distribution unconstrained(const Distribution& d);

}  // namespace leangrad::distributions
