/// @file
/// The families of counts. Values may have any dtype; draws have that of the parameters.
/// The forms that take logits or a logarithm are accurate far into both tails.
#pragma once

#include "leangrad/distributions/distribution.hpp"

namespace leangrad::distributions {

/// A draw that is 1 or 0.
class Bernoulli : public Distribution {
 public:
  /// With the probability of a 1.
  explicit Bernoulli(const Operand& probs) : Distribution(family(), {probs}) {}
  /// The same.
  static Bernoulli from_probs(const Operand& probs) { return {family(), {probs}}; }
  /// With the log-odds of a 1, which may be infinite.
  static Bernoulli from_logits(const Operand& logits) { return {logits_family(), {logits}}; }

  /// The probability of a 1.
  Tensor probs() const { return mean(); }
  /// Its log-odds.
  Tensor logits() const;

  /// Its formulas.
  static const Family& family();
  /// Those of from_logits().
  static const Family& logits_family();

 private:
  Bernoulli(const Family& form, std::initializer_list<Operand> parameters)
      : Distribution(form, parameters) {}
};

/// The number of successes in `total_count` trials.
class Binomial : public Distribution {
 public:
  /// With the probability of a success.
  Binomial(const Operand& total_count, const Operand& probs)
      : Distribution(family(), {total_count, probs}) {}
  /// The same.
  static Binomial from_probs(const Operand& total_count, const Operand& probs) {
    return {family(), {total_count, probs}};
  }
  /// With the log-odds of a success, which may be infinite.
  static Binomial from_logits(const Operand& total_count, const Operand& logits) {
    return {logits_family(), {total_count, logits}};
  }

  /// Its formulas.
  static const Family& family();
  /// Those of from_logits().
  static const Family& logits_family();

 private:
  Binomial(const Family& form, std::initializer_list<Operand> parameters)
      : Distribution(form, parameters) {}
};

/// A Binomial whose probability is drawn from a Beta.
class BetaBinomial : public Distribution {
 public:
  /// With the parameters of that Beta, and the number of trials.
  BetaBinomial(const Operand& concentration1, const Operand& concentration0,
               const Operand& total_count = 1)
      : Distribution(family(), {concentration1, concentration0, total_count}) {}
  /// Its formulas.
  static const Family& family();
};

/// The Poisson distribution.
class Poisson : public Distribution {
 public:
  /// With the mean `rate`, which may be 0.
  explicit Poisson(const Operand& rate) : Distribution(family(), {rate}) {}
  /// With the logarithm of the mean, which may be `-inf`.
  static Poisson from_log_rate(const Operand& log_rate) { return {log_rate_family(), {log_rate}}; }

  /// Its formulas.
  static const Family& family();
  /// Those of from_log_rate().
  static const Family& log_rate_family();

 private:
  Poisson(const Family& form, std::initializer_list<Operand> parameters)
      : Distribution(form, parameters) {}
};

/// The number of successes before `total_count` failures, which need not be an integer.
class NegativeBinomial : public Distribution {
 public:
  /// With the probability of a success, in [0, 1).
  NegativeBinomial(const Operand& total_count, const Operand& probs)
      : Distribution(family(), {total_count, probs}) {}
  /// The same.
  static NegativeBinomial from_probs(const Operand& total_count, const Operand& probs) {
    return {family(), {total_count, probs}};
  }
  /// With the log-odds of a success.
  static NegativeBinomial from_logits(const Operand& total_count, const Operand& logits) {
    return {logits_family(), {total_count, logits}};
  }
  /// With the variance `mean + mean^2 / dispersion`. An infinite dispersion gives a Poisson.
  static NegativeBinomial from_mean_dispersion(const Operand& mean, const Operand& dispersion) {
    return {mean_dispersion_family(), {mean, dispersion}};
  }

  /// Its formulas.
  static const Family& family();
  /// Those of from_logits().
  static const Family& logits_family();
  /// Those of from_mean_dispersion().
  static const Family& mean_dispersion_family();

 private:
  NegativeBinomial(const Family& form, std::initializer_list<Operand> parameters)
      : Distribution(form, parameters) {}
};

/// The number of failures before the first success.
class Geometric : public Distribution {
 public:
  /// With the probability of a success, in (0, 1].
  explicit Geometric(const Operand& probs) : Distribution(family(), {probs}) {}
  /// The same.
  static Geometric from_probs(const Operand& probs) { return {family(), {probs}}; }
  /// With the log-odds of a success.
  static Geometric from_logits(const Operand& logits) { return {logits_family(), {logits}}; }

  /// Its formulas.
  static const Family& family();
  /// Those of from_logits().
  static const Family& logits_family();

 private:
  Geometric(const Family& form, std::initializer_list<Operand> parameters)
      : Distribution(form, parameters) {}
};

}  // namespace leangrad::distributions
