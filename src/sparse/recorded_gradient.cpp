// While zeros are kept, an adjoint of zero times a partial derivative would make an entry of the
// Hessian. So this sweep tells an adjoint that is absent from one that is zero.
#include <algorithm>

#include "leangrad/sparse/compression.hpp"

namespace leangrad::detail {
namespace {

class RecordedAdjoints {
 public:
  explicit RecordedAdjoints(const Stream& stream)
      : adjoints_(stream.operation(), stream.nodes()), is_used_(stream.nodes()) {}

  bool is_used(std::uint32_t node) const { return is_used_[node] != 0; }
  Real operator[](std::uint32_t node) const { return is_used(node) ? adjoints_[node] : Real(); }

  LEANGRAD_INLINE void add(std::uint32_t node, const Real& share) {
    adjoints_[node] = is_used(node) ? adjoints_[node] + share : share;
    is_used_[node] = 1;
  }

  void pull_statements(const Stream::Run& run) {
    const auto* partials = reinterpret_cast<const Real*>(run.partials.data());
    for (std::uint32_t node = run.end(); node-- > run.first;) {
      const auto [a, b] = run.statements[node - run.first];
      const Real* p = (a & b & scaled) != 0 ? partials++ : nullptr;
      const Real* q = (b & scaled) != 0 ? partials++ : nullptr;
      if (!is_used(node)) continue;
      const Real adjoint = adjoints_[node];
      add(index_of(a), p != nullptr ? product0(adjoint, *p) : adjoint);
      add(index_of(b), q != nullptr        ? product0(adjoint, *q)
                       : (a & scaled) != 0 ? -adjoint
                                           : adjoint);
    }
  }

  void pull_rule(const RuleOf<Real>& rule, std::uint32_t first_output) {
    std::vector<Real> dy(rule.outputs);
    std::vector<bool> used(rule.outputs);
    for (std::uint32_t i = 0; i < rule.outputs; ++i) {
      dy[i] = (*this)[first_output + i];
      used[i] = is_used(first_output + i);
    }
    if (std::find(used.begin(), used.end(), true) == used.end()) return;
    std::vector<Real> dx(rule.operands.size());
    rule.pull_used(dy, used, dx);
    for (std::size_t i = 0; i < dx.size(); ++i) {
      if (rule.operands[i] != 0) add(rule.operands[i], product0(dx[i], rule.slopes[i]));
    }
  }

 private:
  CountedArray<Real> adjoints_;
  std::vector<std::uint8_t> is_used_;
};

}  // namespace

std::vector<Real> record_gradient(const Stream& closed, std::size_t inputs,
                                  const reals::Taped<Real>& y) {
  using Rule = ChainRule<reals::Taped<Real>>;
  RecordedAdjoints adjoints(closed);
  if (Rule::varies(y)) adjoints.add(index_of(Rule::node(y)), Rule::slope(y));
  for (std::size_t i = closed.end().runs; i-- > 0;) {
    const Stream::Run& run = closed.run(i);
    if (run.rule != nullptr) {
      adjoints.pull_rule(static_cast<const RuleOf<Real>&>(*run.rule), run.end());
    }
    adjoints.pull_statements(run);
  }
  std::vector<Real> gradient(inputs);
  for (std::uint32_t j = 0; j < inputs; ++j) gradient[j] = adjoints[first_input + j];
  return gradient;
}

}  // namespace leangrad::detail
