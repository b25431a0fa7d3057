/// @file
/// The continuous univariate families. Unless it says otherwise a parameter must be finite, and a
/// scale, rate, concentration or `df` must be positive.
#pragma once

#include "leangrad/distributions/distribution.hpp"

namespace leangrad::distributions {

/// The normal distribution.
class Normal : public Distribution {
 public:
  /// With the mean `loc` and the standard deviation `scale`.
  Normal(const Operand& loc, const Operand& scale) : Distribution(family(), {loc, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The exponential of a Normal.
class LogNormal : public Distribution {
 public:
  /// With the mean and standard deviation of its logarithm.
  LogNormal(const Operand& loc, const Operand& scale) : Distribution(family(), {loc, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The size of a Normal with mean 0.
class HalfNormal : public Distribution {
 public:
  /// With the standard deviation of that Normal.
  explicit HalfNormal(const Operand& scale) : Distribution(family(), {scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// A Normal, given that it lies in `[low, high]`. That may be narrow, or far into a tail.
class TruncatedNormal : public Distribution {
 public:
  /// With the parameters of that Normal, and bounds that may be infinite.
  TruncatedNormal(const Operand& loc, const Operand& scale, const Operand& low = -detail::unbounded,
                  const Operand& high = detail::unbounded)
      : Distribution(family(), {loc, scale, low, high}) {}
  /// Its formulas.
  static const Family& family();
};

/// Student's t distribution.
class StudentT : public Distribution {
 public:
  /// With `df` degrees of freedom, which may be infinite.
  explicit StudentT(const Operand& df, const Operand& loc = 0.0, const Operand& scale = 1.0)
      : Distribution(family(), {df, loc, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The size of a StudentT centred on 0.
class HalfStudentT : public Distribution {
 public:
  /// With the parameters of that StudentT.
  explicit HalfStudentT(const Operand& df, const Operand& scale = 1.0)
      : Distribution(family(), {df, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The Cauchy distribution.
class Cauchy : public Distribution {
 public:
  /// With the median `loc`, and quartiles `scale` away from it.
  Cauchy(const Operand& loc, const Operand& scale) : Distribution(family(), {loc, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The size of a Cauchy centred on 0.
class HalfCauchy : public Distribution {
 public:
  /// With the median `scale`.
  explicit HalfCauchy(const Operand& scale) : Distribution(family(), {scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The double exponential distribution.
class Laplace : public Distribution {
 public:
  /// With the mean `loc`, and the mean distance `scale` from it.
  Laplace(const Operand& loc, const Operand& scale) : Distribution(family(), {loc, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The logistic distribution.
class Logistic : public Distribution {
 public:
  /// With the cdf `sigmoid((x - loc) / scale)`.
  Logistic(const Operand& loc, const Operand& scale) : Distribution(family(), {loc, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The Gumbel distribution of maxima.
class Gumbel : public Distribution {
 public:
  /// With the cdf `exp(-exp(-(x - loc) / scale))`.
  Gumbel(const Operand& loc, const Operand& scale) : Distribution(family(), {loc, scale}) {}
  /// Its formulas.
  static const Family& family();
};

/// The uniform distribution.
class Uniform : public Distribution {
 public:
  /// On `[low, high]`.
  Uniform(const Operand& low, const Operand& high) : Distribution(family(), {low, high}) {}
  /// Its formulas.
  static const Family& family();
};

/// The exponential distribution.
class Exponential : public Distribution {
 public:
  /// With the mean `1 / rate`.
  explicit Exponential(const Operand& rate) : Distribution(family(), {rate}) {}
  /// Its formulas.
  static const Family& family();
};

/// The gamma distribution.
class Gamma : public Distribution {
 public:
  /// With the shape `concentration` and the mean `concentration / rate`.
  Gamma(const Operand& concentration, const Operand& rate)
      : Distribution(family(), {concentration, rate}) {}
  /// Its formulas.
  static const Family& family();
};

/// The reciprocal of a Gamma.
class InverseGamma : public Distribution {
 public:
  /// With the parameters of that Gamma.
  InverseGamma(const Operand& concentration, const Operand& rate)
      : Distribution(family(), {concentration, rate}) {}
  /// Its formulas.
  static const Family& family();
};

/// The chi-squared distribution.
class Chi2 : public Distribution {
 public:
  /// With `df` degrees of freedom.
  explicit Chi2(const Operand& df) : Distribution(family(), {df}) {}
  /// Its formulas.
  static const Family& family();
};

/// The beta distribution.
class Beta : public Distribution {
 public:
  /// With the mean `concentration1 / (concentration1 + concentration0)`.
  Beta(const Operand& concentration1, const Operand& concentration0)
      : Distribution(family(), {concentration1, concentration0}) {}
  /// Its formulas.
  static const Family& family();
};

/// The Weibull distribution.
class Weibull : public Distribution {
 public:
  /// With the survival function `exp(-(x / scale)^concentration)`.
  Weibull(const Operand& scale, const Operand& concentration)
      : Distribution(family(), {scale, concentration}) {}
  /// Its formulas.
  static const Family& family();
};

/// The Pareto distribution of the first kind.
class Pareto : public Distribution {
 public:
  /// With the survival function `(scale / x)^alpha`, from `scale` on.
  Pareto(const Operand& scale, const Operand& alpha) : Distribution(family(), {scale, alpha}) {}
  /// Its formulas.
  static const Family& family();
};

}  // namespace leangrad::distributions
