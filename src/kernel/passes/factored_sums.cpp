#include "kernel/passes/factored_sums.hpp"

#include <map>
#include <utility>

namespace leangrad::detail {
namespace {

class SumBuilder {
 public:
  /// Values in `whole` are added up as they are.
  SumBuilder(Graph& graph, const std::vector<bool>& invariant, std::vector<bool> whole)
      : graph_(graph),
        invariant_(invariant),
        whole_(std::move(whole)),
        zero_(graph.append_constant(0)) {
    sums_.count = graph.append({});
  }

  FactoredSums sum_each(const std::vector<Value>& terms) && {
    for (const Value term : terms) sums_.results.push_back(sum(term, unmasked, 0));
    return std::move(sums_);
  }

 private:
  static constexpr Value unmasked = -1;
  static constexpr int max_depth = 16;
  static constexpr double least_share = 0x1p-22;  // A few roundings of f32.

  // The sum of `v` over the elements where `mask` holds.
  Value sum(Value v, Value mask, int depth) {
    if (const auto known = known_.find({v, mask}); known != known_.end()) return known->second;
    if (invariant_[v]) return graph_.append({&fn::mul, {count(mask), v}});
    const Value result =
        depth < max_depth && !whole_[v] ? distribute(v, mask, depth + 1) : total(v, mask);
    return known_[{v, mask}] = result;
  }

  Value distribute(Value v, Value mask, int depth) {
    const Instruction instruction = graph_.code[v];
    const auto [a, b, c] = instruction.operands;
    switch (instruction.opcode()) {
      case Opcode::neg:
        return graph_.append({&fn::neg, {sum(a, mask, depth)}});
      case Opcode::add:
      case Opcode::sub:
        // Terms that cancel element by element, as data and their mean do, would not in two sums.
        if (is_data(a) || is_data(b) || (!is_level(a) && !is_level(b))) break;
        return combine(*instruction.function, sum(a, mask, depth), sum(b, mask, depth));
      case Opcode::mul:
      case Opcode::mul0:
        if (invariant_[a]) return graph_.append({instruction.function, {a, sum(b, mask, depth)}});
        if (invariant_[b]) return graph_.append({instruction.function, {b, sum(a, mask, depth)}});
        break;
      case Opcode::select:
        if (!graph_.is_constant(c, 0) || (mask != unmasked && mask != a)) break;
        if (invariant_[a]) return graph_.append({&fn::select, {a, sum(b, mask, depth), zero_}});
        // With everything masked, even an invariant NaN must add nothing.
        return graph_.append({&fn::select, {count(a), sum(b, a, depth), zero_}});
      default:
        break;
    }
    return total(v, mask);
  }

  Value combine(const Function& function, Value a, Value b) {
    const Value result = graph_.append({&function, {a, b}});
    const Value share = graph_.append({&fn::div, {result, a}});
    sums_.doubts.push_back(graph_.append({&fn::less,
                                          {graph_.append({&fn::mul, {share, share}}),
                                           graph_.append_constant(least_share * least_share)}}));
    return result;
  }

  bool is_data(Value v) const { return graph_.code[v].opcode() == Opcode::input && !invariant_[v]; }

  // Whether `v` is invariant but for a mask.
  bool is_level(Value v) const {
    const Instruction& instruction = graph_.code[v];
    const auto [a, b, c] = instruction.operands;
    if (invariant_[v]) return true;
    if (instruction.opcode() == Opcode::neg) return is_level(a);
    if (instruction.opcode() == Opcode::mul) return invariant_[a] && is_level(b);
    return instruction.opcode() == Opcode::select && is_level(b) && graph_.is_constant(c, 0);
  }

  Value count(Value mask) {
    if (mask == unmasked) return sums_.count;
    const auto known = known_.find({mask, unmasked});
    return known != known_.end() ? known->second : known_[{mask, unmasked}] = total(mask, unmasked);
  }

  Value total(Value v, Value mask) {
    if (v == mask) return count(mask);
    sums_.summands.push_back(mask == unmasked ? v : graph_.append({&fn::select, {mask, v, zero_}}));
    return sums_.totals.emplace_back(graph_.append({}));
  }

  Graph& graph_;
  const std::vector<bool>& invariant_;
  std::vector<bool> whole_;
  Value zero_;
  std::map<std::pair<Value, Value>, Value> known_;
  FactoredSums sums_ = {};
};

}  // namespace

// A trial run shows which values the loop computes anyway. Nothing is gained by splitting those.
FactoredSums factor_sums(Graph& graph, const std::vector<bool>& invariant,
                         const std::vector<Value>& terms, const std::vector<Value>& stored) {
  Graph trial = graph;
  std::vector<Value> roots =
      SumBuilder(trial, invariant, std::vector<bool>(invariant.size())).sum_each(terms).summands;
  roots.insert(roots.end(), stored.begin(), stored.end());
  return SumBuilder(graph, invariant, needed_for(trial, roots)).sum_each(terms);
}

}  // namespace leangrad::detail
