#include "leangrad/distributions/scalar.hpp"

#include "core/fail.hpp"
#include "distributions/univariate/family_programs.hpp"
#include "scalar/pointwise.hpp"

namespace leangrad::detail {

template <class T>
T scalar_log_prob(const distributions::Family& family, std::span<const T> inputs) {
  const Formulas& formulas = family.programs().formulas;
  if (inputs.size() != 1 + formulas.parameters.size()) {
    fail<TypeError>(formulas.name, "it takes ", formulas.parameters.size(), " parameters, got ",
                    inputs.size() - 1);
  }
  return call_scalar(family.programs().log_prob({}), inputs);
}

template double scalar_log_prob(const distributions::Family&, std::span<const double>);
template Real scalar_log_prob(const distributions::Family&, std::span<const Real>);
template Dual scalar_log_prob(const distributions::Family&, std::span<const Dual>);

}  // namespace leangrad::detail
