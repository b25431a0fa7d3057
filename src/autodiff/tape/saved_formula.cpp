#include "autodiff/tape/saved_formula.hpp"

#include <algorithm>
#include <utility>

#include "autodiff/tape/ledger.hpp"
#include "autodiff/tape/lineage.hpp"
#include "core/small_vector.hpp"
#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {
namespace {

Tensor computed_again(const char* operation, const SavedFormula& formula) {
  // The sources are constants to whatever is recording.
  const StepRecorder::Scope pause(nullptr);
  const SmallVector<Argument> inputs = formula.arguments();
  const ResultType type{&formula.shape, formula.dtype};
  Tensor whole;
  // With a lineage, an outer tape can save it as a formula too.
  evaluate_with_lineage({operation,
                         formula.program.get(),
                         formula.dtype,
                         formula.shape,
                         span_of(inputs),
                         {&type, 1},
                         formula.device},
                        {&whole, 1});
  return whole;
}

}  // namespace

SmallVector<Argument> SavedFormula::arguments(bool are_expiring) const {
  SmallVector<Argument> all;
  for (const auto& [source, number] : inputs) {
    Argument& argument = all.emplace_back(Argument{.number = number});
    if (source == nullptr) continue;
    argument.view = Access::view(source->tensor);
    if (are_expiring) argument.expiring = &source->tensor;
  }
  return all;
}

bool SavedFormula::is_worth_sharing() const {
  return uses.size() > 2 && std::cmp_greater((uses.size() - 1) * work, most_formula_work);
}

SavedFormula* formula_of(Holding& holding) {
  SavedFormula* formula = holding.account != nullptr ? holding.account->formula.get() : nullptr;
  return formula != nullptr && formula->uses.contains(&holding) ? formula : nullptr;
}

Shape saved_shape(Holding& holding) {
  return holding.tensor.defined() ? holding.tensor.shape()
                                  : formula_of(holding)->uses.at(&holding).window.shape;
}

void rebuild(const char* operation, Holding& holding) {
  SavedFormula* formula = holding.tensor.defined() ? nullptr : formula_of(holding);
  if (formula == nullptr) return;
  Tensor whole = formula->result.get()->lock();
  if (!whole.defined()) {
    whole = computed_again(operation, *formula);
    formula->result = weak_reference(*Access::view(whole)->storage);
    if (formula->uses.size() > 2) {
      const auto& [last, use] = *std::ranges::min_element(
          formula->uses, {}, [](const auto& each) { return each.second.number; });
      last->set_elements(use.window.on(*Access::view(whole)->storage));
    }
  }
  holding.set_elements(formula->uses.at(&holding).window.on(*Access::view(whole)->storage));
}

void drop_rebuilt(Holding* list) noexcept {
  for (; list != nullptr; list = list->next) {
    if (formula_of(*list) != nullptr) list->set_elements({});
  }
}

}  // namespace leangrad::detail
