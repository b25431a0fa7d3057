// A family is its formulas. Validation, masking, gradients and what to save all follow from them.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernel/backend.hpp"
#include "kernel/program.hpp"

namespace leangrad::detail {

struct Constraint {
  const char* requirement;  // "scale must be positive"
  Expr (*holds)(Expr x);
};

using Parameters = std::span<const Expr>;

struct FamilyDefinition {
  const char* name;
  std::vector<Constraint> parameters;
  Constraint support;
  Expr (*log_prob)(Expr value, Parameters parameters);

  Noise noise;
  Expr (*draw)(Expr noise, Parameters parameters);
  bool has_rsample;
};

/// The programs of a family. They take the value or the noise, the parameters, then any mask.
class Family {
 public:
  /// It lasts for ever. Keep it in a static reference.
  static const Family& define(FamilyDefinition definition) {
    return *new Family(std::move(definition));
  }

  const FamilyDefinition& definition() const { return definition_; }
  const Program& log_prob(bool masked) const { return *log_prob_[masked ? 1 : 0]; }
  const Program& draw(bool masked) const { return *draw_[masked ? 1 : 0]; }

 private:
  explicit Family(FamilyDefinition definition);

  FamilyDefinition definition_;
  std::array<const Program*, 2> log_prob_ = {};
  std::array<const Program*, 2> draw_ = {};
};

namespace fn {
/// (value - loc) / scale
extern const Function standardise;
}  // namespace fn

inline Expr is_not_nan(Expr x) { return fn::equal(x, x); }

}  // namespace leangrad::detail
