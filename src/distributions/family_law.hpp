// A univariate family with its parameters. Each function of it is one kernel.
#pragma once

#include <span>

#include "core/small_vector.hpp"
#include "distributions/family_programs.hpp"

namespace leangrad::detail {

class FamilyLaw final : public Law {
 public:
  FamilyLaw(const FamilyPrograms& of, std::span<const Operand> given);

  Region support() const override;
  bool has_rsample() const noexcept override { return !family.formulas.support.integer; }
  const Held* parameter(std::string_view wanted) const override;
  Tensor log_prob(const Batch& batch, const Point& x, const Extent& extent) const override;
  Tensor sample(const Batch& batch, const Request& request) const override;
  Tensor statistic(const Batch& batch, Statistic which) const override;
  Tensor curve(const Batch& batch, Curve which, const Held& x) const override;

  /// Throws if the parameters are invalid, and validation is on.
  void validate(const Batch& batch) const;

  const FamilyPrograms& family;
  SmallVector<Held, 4> parameters;

 private:
  SmallVector<Argument> arguments(const Batch& batch, const Point& x) const;
  Tensor run(const Program& program, const Batch& batch, const Held& x) const;
  Tensor sample_in_f64(const Batch& batch, Generator& generator, const Shape& shape) const;
};

}  // namespace leangrad::detail
