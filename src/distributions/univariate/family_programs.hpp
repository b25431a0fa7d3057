// The kernels of a univariate family, each made from its formulas on first use.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "distributions/base/law.hpp"
#include "kernel/program.hpp"

namespace leangrad::detail {

/// Every program takes a value, the parameters, any logarithms of the value, and then any mask.
class FamilyPrograms {
 public:
  struct Variant {
    bool masked = false;
    Validation validation = Validation::all;
    std::size_t logs = 0;   // How many: of the value, and then of its complement.
    bool is_drawn = false;  // Whether the value may have been moved from where they say it is.
  };

  explicit FamilyPrograms(const Formulas& of);

  const Program& log_prob(Variant variant) const;
  /// The terms of a Vanishing.
  const Program& vanishing(Variant variant) const;
  /// Null if the family has no formula for it. A statistic ignores the value.
  const Program* statistic(Statistic which, Variant variant) const;
  const Program* curve(Curve which, Variant variant) const;
  const Program& from_normal(Variant variant) const;
  const Program& log_draw(Variant variant) const;
  const Program& validity() const;
  /// It has no output.
  const Program& checks(Variant variant) const;

  const Formulas formulas;

 private:
  struct Inputs;
  enum Kind : std::size_t {
    density,
    lost_mass,
    draw,
    draw_in_logs,
    valid,
    check,
    first_statistic,
    first_curve = first_statistic + 3,
    kinds = first_curve + 5
  };
  static constexpr std::size_t variants = 2 * 3 * 3 * 2;

  template <class Body>
  const Program& cached(std::size_t kind, Variant variant, Body body) const;
  template <class Need>
  void for_each_parameter_condition(Exprs parameters, Need need) const;
  Expr is_valid(Exprs parameters) const;
  Expr log_prob_of(const Inputs& in, Variant variant) const;
  template <class Need>
  void for_each_support_condition(const Inputs& in, Need need) const;
  Expr is_inside(const Inputs& in) const;
  Expr end_of_support(distributions::Bound which, Exprs parameters) const;
  Expr side_of(Curve which, const Inputs& in) const;

  mutable std::array<std::array<std::atomic<const Program*>, variants>, kinds> programs_ = {};
};

/// The position of the parameter that is one end of the support, or -1.
int bound_position(const Formulas& formulas, distributions::Bound which);

}  // namespace leangrad::detail
