#include "autodiff/rules/formula_inputs.hpp"

#include <algorithm>
#include <list>

#include "autodiff/rules/pointwise_rule.hpp"
#include "autodiff/tape/saved_formula.hpp"
#include "autodiff/tape/tape_ref.hpp"
#include "core/layout.hpp"
#include "core/small_vector.hpp"
#include "kernel/deferred_input.hpp"
#include "kernel/launch.hpp"
#include "kernel/passes/composition.hpp"
#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {
namespace {

// An element has the same bits in any kernel, so a formula can be inlined into one that has no
// sums. The order of a sum depends on the kernel's code and operands. So there the kernel stays as
// it is, and the formula is a deferred input.
class FormulaCall {
 public:
  FormulaCall(const Call& call, std::span<Holding* const> held)
      : call_(call),
        held_(held),
        inputs_(call.inputs.begin(), call.inputs.end()),
        formulas_(call.inputs.size()),
        operands_(call.inputs.size()),
        numel_(numel_of(call.space)),
        has_sums_(std::ranges::any_of(call.results, [&](const ResultType& each) {
          return numel_of(*each.shape) != numel_;
        })) {}

  void run(std::span<Tensor> outputs) {
    // A tape or a script that records this call needs the tensors themselves.
    const auto is_tracked = [](const Argument& x) { return first_live(x.tape_ref) != nullptr; };
    const bool is_recorded =
        StepRecorder::current() != nullptr || std::ranges::any_of(call_.inputs, is_tracked);
    for (std::size_t i = 0; i < held_.size(); ++i) {
      if (held_[i] == nullptr || inputs_[i].view != nullptr) continue;
      if (!is_recorded && may_stay_a_formula(*held_[i])) {
        formulas_[i] = formula_of(*held_[i]);
        operands_ += formulas_[i]->inputs.size();
      } else {
        rebuild(call_.operation, *held_[i]);
        inputs_[i].view = Access::view(held_[i]->tensor);
      }
    }
    if (std::ranges::count(formulas_, nullptr) == std::ssize(formulas_))
      return evaluate_on_tapes(call_with(*call_.program, span_of(inputs_)), outputs);
    has_sums_ ? run_deferred(outputs) : run_inlined(outputs);
  }

 private:
  bool may_stay_a_formula(Holding& held) const {
    const SavedFormula& formula = *formula_of(held);
    const bool exists = !formula.result.get()->is_void();
    if (exists || formula.is_worth_sharing() || formula.dtype != call_.dtype || numel_ == 0)
      return false;
    const StorageWindow& window = formula.uses.at(&held).window;
    return has_sums_ ? may_defer(formula, window) : may_inline(formula, window);
  }

  bool may_inline(const SavedFormula& formula, const StorageWindow& window) const {
    return window.is_aligned_with(formula.shape) &&
           operands_ + formula.inputs.size() <= max_operands;
  }

  bool may_defer(const SavedFormula& formula, const StorageWindow& window) const {
    const auto is_packed = [](const SavedFormula::Input& input) {
      return input.source != nullptr && input.source->tensor.dtype() == packed_bits;
    };
    return formula.device == cpu() && numel_of(formula.shape) == numel_ &&
           numel_of(window.shape) == numel_ && is_contiguous(window.shape, window.strides) &&
           std::ranges::none_of(formula.inputs, is_packed);
  }

  void run_inlined(std::span<Tensor> outputs) const {
    Composition composition;
    SmallVector<Value> values;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const SavedFormula* formula = formulas_[i];
      if (formula == nullptr) {
        values.push_back(composition.input(inputs_[i]));
        continue;
      }
      const bool is_last_use = inputs_[i].expiring != nullptr &&
                               std::ranges::count(formulas_, formula) == std::ssize(formula->uses);
      SmallVector<Value> sources;
      for (const Argument& source : formula->arguments(is_last_use))
        sources.push_back(composition.input(source));
      values.push_back(composition.append(formula->program->graph(), span_of(sources))[0]);
    }
    const Graph& adjoint = as_launched(*call_.program, span_of(inputs_), numel_).graph();
    const SmallVector<Value> results = composition.append(adjoint, span_of(values));
    const auto [program, arguments] = composition.finish(span_of(results));
    evaluate(call_with(*program, span_of(arguments)), outputs);
  }

  void run_deferred(std::span<Tensor> outputs) {
    struct Deferred {
      Deferred(const SavedFormula& formula, const Shape& shape)
          : sources(formula.arguments()),
            input(*formula.program, formula.shape, span_of(sources), formula.dtype, shape) {}
      SmallVector<Argument> sources;
      DeferredInput input;
    };
    std::list<Deferred> deferred;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (formulas_[i] == nullptr) continue;
      inputs_[i] = {&deferred.emplace_back(*formulas_[i], saved_shape(*held_[i])).input};
    }
    evaluate(call_with(*call_.program, span_of(inputs_)), outputs);
  }

  Call call_with(const Program& program, std::span<const Argument> inputs) const {
    return {call_.operation, &program,      call_.dtype, call_.space,
            inputs,          call_.results, call_.device};
  }

  const Call& call_;
  std::span<Holding* const> held_;
  SmallVector<Argument> inputs_;
  SmallVector<const SavedFormula*> formulas_;  // Those that are not rebuilt.
  std::size_t operands_;                       // At most so many, once those are inlined.
  std::int64_t numel_;
  bool has_sums_;
};

}  // namespace

void evaluate_on_formulas(const Call& call, std::span<Holding* const> held,
                          std::span<Tensor> outputs) {
  FormulaCall(call, held).run(outputs);
}

}  // namespace leangrad::detail
