#include "distributions/family.hpp"

#include <utility>

namespace leangrad::detail {

// Its derivatives reuse its result, and a scalar scale is inverted once.
constinit const Function fn::standardise{
    .name = "standardise",
    .arity = 3,
    .formula = [](const At& at) { return mul0(at.a - at.b, 1 / at.c); },
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / at.c); },
                 [](const At& at) { return -mul0(at.dy, 1 / at.c); },
                 [](const At& at) { return -mul0(mul0(at.dy, at.y), 1 / at.c); }},
};

Family::Family(FamilyDefinition definition) : definition_(std::move(definition)) {
  const std::size_t count = definition_.parameters.size();
  for (const std::size_t masks : {0, 1}) {
    // Returns the mask, under which the parameters have been validated.
    const auto validate = [&](std::span<const Expr> inputs) {
      const Expr observed = masks == 1 ? inputs.back() : Expr(true);
      Trace::current().require_real();
      for (std::size_t i = 0; i < count; ++i) {
        const auto [requirement, holds] = definition_.parameters[i];
        Trace::current().require(holds(inputs[1 + i]), requirement, inputs[1 + i], observed);
      }
      return observed;
    };

    log_prob_[masks] = &define_program(definition_.name, 1 + count + masks, [&](auto inputs) {
      const Expr observed = validate(inputs);
      Trace::current().allow_factored_sums();
      const auto [requirement, holds] = definition_.support;
      Trace::current().require(holds(inputs[0]), requirement, inputs[0], observed);
      return fn::select(observed, definition_.log_prob(inputs[0], inputs.subspan(1, count)), 0);
    });
    draw_[masks] = &define_program(definition_.name, 1 + count + masks, [&](auto inputs) {
      validate(inputs);
      return definition_.draw(inputs[0], inputs.subspan(1, count));
    });
  }
}

}  // namespace leangrad::detail
