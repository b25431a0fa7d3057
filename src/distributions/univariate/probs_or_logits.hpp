// The two ways to give the probability of a success.
#pragma once

#include "distributions/base/formulas.hpp"

namespace leangrad::detail {

/// Which certainties a family allows.
struct Certainties {
  bool never = true;
  bool always = true;
};

struct Probs {
  static constexpr Parameter parameter(Certainties allowed = {}) {
    const char* requirement = !allowed.never    ? "be in (0, 1]"
                              : !allowed.always ? "be in [0, 1)"
                                                : "be in [0, 1]";
    return {"probs", {0, 1, !allowed.never, !allowed.always, false, requirement}};
  }
  static Odds odds(Expr probs) { return Odds::of_probability(probs); }
  static Tensor logits(const Tensor& probs) { return logit(probs); }
};

struct Logits {
  static constexpr Parameter parameter(Certainties allowed = {}) {
    return {"logits", {.excludes_low = !allowed.never, .excludes_high = !allowed.always}};
  }
  static Odds odds(Expr logits) { return Odds::of_logit(logits); }
  static Tensor logits(const Tensor& given) { return given; }
};

}  // namespace leangrad::detail
