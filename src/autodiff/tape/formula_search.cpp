#include "autodiff/tape/formula_search.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <tuple>
#include <utility>

#include "core/small_vector.hpp"

namespace leangrad::detail {
namespace {

// A formula may add one part in this many more than the tensor that it replaces. Its sources are
// likely to be saved again, and then for nothing, as a cost matrix is in each step of a loop.
constexpr std::size_t tolerance = 100;

// This leaves room in a pullback's kernel for several formulas.
constexpr std::size_t most_formula_inputs = 16;

// A formula is a set of the lineage's steps. What they read from other steps are its sources.
class FormulaSearch {
 public:
  FormulaSearch(const View& view, const Lineage& lineage, const Ledger& ledger)
      : steps_(lineage.steps), ledger_(ledger), own_bytes_(added_by(view)) {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      first_read_[i] = reads_.size();
      for (const Derivation::Operand& operand : steps_[i]->operands) {
        Read& read = reads_.emplace_back(Read{&operand, producer_of(operand, *steps_[i], steps_)});
        if (operand.source.get() == nullptr) continue;
        if (const Tensor whole = operand.source.get()->lock(); whole.defined())
          read.tensor = operand.window.on(*Access::view(whole)->storage);
        if (read.producer == steps_.size()) continue;
        is_alive_[read.producer] = read.tensor.defined();
        if (read.tensor.defined()) bytes_[read.producer] = added_by(*Access::view(read.tensor));
      }
    }
    first_read_[steps_.size()] = reads_.size();
  }

  std::optional<FoundFormula> best() && {
    compute(0, {});
    if (best_.computed == 0) return std::nullopt;

    Composition composition;
    std::array<Value, Lineage::most_steps> values = {};
    for (std::size_t i = steps_.size(); i-- > 0;) {
      if (!contains(best_.computed, i)) continue;
      SmallVector<Value> inputs;
      for (const Read& read : reads_of(i)) {
        inputs.push_back(contains(best_.computed, read.producer)
                             ? values[read.producer]
                             : composition.input({.view = Access::view(read.tensor),
                                                  .number = read.operand->number}));
      }
      values[i] = composition.append(steps_[i]->code->graph, span_of(inputs))[0];
    }
    FoundFormula found{composition.finish(std::span(values).first(1)), best_.work, {}};
    for (const Argument& input : found.inputs) found.sources.push_back(Access::share(input.view));
    return found;
  }

 private:
  using StepSet = std::uint32_t;

  struct Read {
    const Derivation::Operand* operand;
    std::size_t producer;  // The number of steps if none of them computes it.
    Tensor tensor = {};    // Undefined for a number, or if it is gone.

    bool is_lost() const { return operand->source.get() != nullptr && !tensor.defined(); }
  };

  struct Choice {
    StepSet computed = 0;
    StepSet wanted = 0;           // The steps whose results those read.
    StepSet inside_function = 0;  // The steps whose results reach a function such as exp.
    int work = 0;
    std::size_t replaced_bytes = 0;  // Of the live tensors that it computes instead of saving.
  };

  std::span<const Read> reads_of(std::size_t step) const {
    return span_of(reads_).subspan(first_read_[step], first_read_[step + 1] - first_read_[step]);
  }

  std::size_t added_by(const View& view) const {
    const View* only_one = &view;
    return ledger_.added_bytes({&only_one, 1});
  }

  // Tries each way to get the results of the wanted steps from `step` on.
  void choose(std::size_t step, const Choice& choice) {
    while (step < steps_.size() && !contains(choice.wanted, step)) ++step;
    if (step == steps_.size()) return consider(choice);
    if (is_alive_[step]) choose(step + 1, choice);
    if (!is_alive_[step] || bytes_[step] > 0) compute(step, choice);
  }

  // Goes on with `step` in the formula, unless that breaks a limit.
  void compute(std::size_t step, Choice choice) {
    const OutputGraph& code = *steps_[step]->code;
    // If functions nested, each saved link of a chain would compute all those before it again.
    const bool is_inside = contains(choice.inside_function, step);
    choice.work += code.work;
    if (choice.work > most_formula_work || (is_inside && code.has_function)) return;
    choice.computed |= StepSet{1} << step;
    choice.replaced_bytes += bytes_[step];
    for (const Read& read : reads_of(step)) {
      if (read.producer == steps_.size() && read.is_lost()) return;
      choice.wanted |= StepSet{1} << read.producer;
      if (is_inside || code.has_function) choice.inside_function |= StepSet{1} << read.producer;
    }
    choose(step + 1, choice);
  }

  // The best adds the fewest bytes, and then does the least work.
  void consider(const Choice& choice) {
    SmallVector<const View*, most_formula_inputs> sources;
    std::size_t inputs = 0;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (!contains(choice.computed, i)) continue;
      for (const Read& read : reads_of(i)) {
        if (contains(choice.computed, read.producer)) continue;
        if (read.is_lost() || ++inputs > most_formula_inputs) return;
        if (read.tensor.defined()) sources.push_back(Access::view(read.tensor));
      }
    }
    const std::size_t added = ledger_.added_bytes(span_of(sources));
    if (added > own_bytes_ + own_bytes_ / tolerance) return;
    // The tolerance also decides between a live source and that source's own formula.
    const std::int64_t score = static_cast<std::int64_t>(added) -
                               static_cast<std::int64_t>(choice.replaced_bytes / tolerance);
    if (std::tie(score, choice.work) >= std::tie(best_score_, best_.work)) return;
    best_score_ = score;
    best_ = choice;
  }

  std::span<const std::shared_ptr<const Derivation>> steps_;
  const Ledger& ledger_;
  std::size_t own_bytes_;
  SmallVector<Read, 2 * Lineage::most_steps> reads_;
  std::array<std::size_t, Lineage::most_steps + 1> first_read_ = {};
  std::array<bool, Lineage::most_steps> is_alive_ = {};
  std::array<std::size_t, Lineage::most_steps> bytes_ = {};  // What saving each result would add.
  Choice best_;
  std::int64_t best_score_ = std::numeric_limits<std::int64_t>::max();
};

}  // namespace

std::optional<FoundFormula> find_formula(const View& view, const Lineage& lineage,
                                         const Ledger& ledger) {
  return FormulaSearch(view, lineage, ledger).best();
}

}  // namespace leangrad::detail
