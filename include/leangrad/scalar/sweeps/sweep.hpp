/// @file
/// Passes over a stream. Nothing here is public.
///
/// The stream's partial derivatives have type `S`. A sweep carries numbers of type `A`: an `S` for
/// one direction, or Blocks for several. A sweep backwards takes one Block.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/scalar/stream.hpp"
#include "leangrad/scalar/sweeps/pages.hpp"

namespace leangrad::detail {

/// The one partial derivative of a sum is a slope. That is ordinary, so a `double` needs no care.
template <class A, class S>
LEANGRAD_INLINE A times_slope(const A& x, const S& slope) {
  if constexpr (std::is_same_v<A, double>) {
    return x * slope;
  } else {
    return product0(x, slope);
  }
}

/// Two products by the same number, for which one test finds a NaN in either.
template <class A, class S>
LEANGRAD_INLINE std::pair<A, A> products0(const A& x, const S& p, const S& q) {
  if constexpr (std::is_same_v<A, double>) {
    if (__builtin_expect(!std::isunordered(x * p, x * q), true)) return {x * p, x * q};
  }
  return {product0(x, p), product0(x, q)};
}

/// Pulls the adjoints of statements in the head or in one page to their operands. Gives the next
/// partials.
template <bool IsInHead, class S, class A>
[[gnu::noinline]] const S* pull_statements(std::span<const Statement> statements,
                                           std::uint32_t first, const S* partials,
                                           Pages<A>& pages) {
  const typename Pages<A>::template Finder<IsInHead> adjoints(pages);
  const A* own = &pages[first] + statements.size();
  // Most statements use the one just before them, whose share then stays in a register.
  A carried{};
  std::size_t previous = 2 * (first + statements.size() - 1);
  for (const Statement* statement = statements.data() + statements.size();
       statement != statements.data();) {
    --statement;
    const std::size_t a = statement->a;
    const std::size_t b = statement->b;
    const A adjoint = carried + *--own;
    previous -= 2;
    const auto share = [&](std::size_t node_a, const A& to_a, std::size_t node_b, const A& to_b)
        __attribute__((always_inline)) {
      if (node_a == previous) {
        adjoints(node_b) += to_b;
        carried = to_a;
      } else if (node_b == previous) {
        adjoints(node_a) += to_a;
        carried = to_b;
      } else {
        adjoints(node_a) += to_a;
        adjoints(node_b) += to_b;
        carried = A{};
      }
    };
    if ((b & scaled) == 0) {
      (a & scaled) == 0 ? share(a, adjoint, b, adjoint) : share(a - scaled, adjoint, b, -adjoint);
    } else if ((a & scaled) == 0) {
      share(a, adjoint, b - scaled, times_slope(adjoint, *partials++));
    } else {
      prefetch(reinterpret_cast<std::uintptr_t>(partials) + prefetch_bytes);
      prefetch(reinterpret_cast<std::uintptr_t>(statement) - prefetch_bytes);
      const auto [to_a, to_b] = products0(adjoint, partials[0], partials[1]);
      share(a - scaled, to_a, b - scaled, to_b);
      partials += 2;
    }
  }
  pages[first - 1] += carried;
  return partials;
}

template <class S>
bool are_zero(std::span<const S> numbers) {
  return std::ranges::all_of(numbers, [](const S& x) { return is_zero(x); });
}

template <class S, class A>
void pull_rule(const RuleOf<S>& rule, std::uint32_t first_output, Pages<A>& adjoints) {
  const CountedArray<S> buffer(rule.name, rule.outputs + rule.operands.size());
  const std::span<S> dy = (*buffer).first(rule.outputs);
  const std::span<S> dx = (*buffer).subspan(rule.outputs);
  for (std::size_t k = 0; k < adjoints.lanes(); ++k) {
    for (std::uint32_t i = 0; i < dy.size(); ++i)
      dy[i] = Pages<A>::lane(adjoints[first_output + i], k);
    if (rule.asks_for_uses) {
      const auto uses = adjoints.uses(first_output + dy.size());
      std::vector<bool> used(dy.size());
      for (std::size_t i = 0; i < dy.size(); ++i) used[i] = (uses[first_output + i] >> k & 1) != 0;
      if (std::find(used.begin(), used.end(), true) == used.end()) continue;
      rule.pull_used(dy, used, dx);
    } else {
      if (are_zero<S>(dy)) continue;
      rule.pull(dy, dx);
    }
    const auto scatter = [&, operands = rule.operands.data(), slopes = rule.slopes](auto find) {
      for (std::size_t i = 0; i < dx.size(); ++i) {
        if (operands[i] != 0)
          Pages<A>::lane(find(2 * std::size_t{operands[i]}), k) += product0(dx[i], slopes[i]);
      }
    };
    first_output <= adjoints.head_nodes()
        ? scatter(typename Pages<A>::template Finder<true>(adjoints))
        : scatter(typename Pages<A>::template Finder<false>(adjoints));
  }
}

/// Pulls the adjoints of the nodes between two positions to older ones. Their own must be cleared
/// before another sweep.
template <class S, class A>
void sweep_backward(const Stream& stream, Stream::Position from, Stream::Position to,
                    Pages<A>& adjoints) {
  if (stream.asks_for_uses()) stream.spread_uses(from, to, adjoints.uses(from.nodes));
  std::uint32_t done = from.nodes;
  for (std::size_t i = from.runs; i-- > to.runs;) {
    const Stream::Run& run = stream.run(i);
    if (run.rule != nullptr)
      pull_rule(static_cast<const RuleOf<S>&>(*run.rule), run.end(), adjoints);
    const auto* partials = reinterpret_cast<const S*>(run.partials.data());
    for (std::uint32_t end = run.end(); end > run.first;) {
      const bool is_in_head = end <= adjoints.head_nodes();
      const std::uint32_t first =
          std::max(run.first, is_in_head ? 0 : (end - 1) / page_nodes * page_nodes);
      const auto statements = run.statements.subspan(first - run.first, end - first);
      partials = is_in_head ? pull_statements<true>(statements, first, partials, adjoints)
                            : pull_statements<false>(statements, first, partials, adjoints);
      adjoints.release(first, std::exchange(done, first));
      end = first;
    }
    adjoints.release(run.first, std::exchange(done, run.first));
  }
}

extern template void sweep_backward<double>(const Stream&, Stream::Position, Stream::Position,
                                            Pages<double>&);
extern template void sweep_backward<Jet<double>>(const Stream&, Stream::Position, Stream::Position,
                                                 Pages<Jet<double>>&);

/// Adds `weight` to the adjoint of `y` in one lane. `y` counts as used even if that is zero.
template <class S, class A>
void seed(const Stream& stream, Pages<A>& adjoints, const reals::Taped<S>& y, const S& weight,
          std::size_t lane = 0) {
  using Rule = ChainRule<reals::Taped<S>>;
  if (!Rule::varies(y)) return;
  const std::uint32_t node = index_of(Rule::node(y));
  Pages<A>::lane(adjoints[node], lane) += product0(weight, Rule::slope(y));
  if (stream.asks_for_uses()) adjoints.uses(node + 1)[node] |= 1U << lane;
}

/// Pushes tangents through some statements in one page. Gives the end of the next partials.
template <bool IsInHead, class S, class A>
const S* push_statements(std::span<const Statement> statements, std::uint32_t first,
                         const S* partials, Pages<A>& pages) {
  const typename Pages<A>::template Finder<IsInHead> tangents(pages);
  const std::size_t blocks = pages.blocks();
  A* own = &pages.to_overwrite_from(first);
  for (const auto [a, b] : statements) {
    const A* from_a = &tangents(a & ~scaled);
    const A* from_b = &tangents(b & ~scaled);
    const auto write = [&](auto tangent) __attribute__((always_inline)) {
      for (std::size_t k = 0; k < most_blocks; ++k) {
        own[k] = tangent(from_a[k], from_b[k]);
        if (k + 1 == blocks) break;
      }
      own += blocks;
    };
    if ((b & scaled) == 0) {
      (a & scaled) == 0 ? write([](const A& x, const A& y) { return x + y; })
                        : write([](const A& x, const A& y) { return x - y; });
    } else if ((a & scaled) == 0) {
      write([q = *--partials](const A& x, const A& y) { return x + times_slope(y, q); });
    } else {
      partials -= 2;
      write([p = partials[0], q = partials[1]](const A& x, const A& y) {
        return product0(x, p) + product0(y, q);
      });
    }
  }
  return partials;
}

template <class S, class A>
void push_rule(const RuleOf<S>& rule, std::uint32_t first_output, Pages<A>& tangents) {
  const CountedArray<S> buffer(rule.name, rule.outputs + rule.operands.size());
  const std::span<S> dy = (*buffer).first(rule.outputs);
  const std::span<S> dx = (*buffer).subspan(rule.outputs);
  for (std::size_t k = 0; k < tangents.lanes(); ++k) {
    for (std::size_t i = 0; i < dx.size(); ++i) {
      dx[i] = product0(Pages<A>::lane(tangents[rule.operands[i]], k), rule.slopes[i]);
    }
    std::ranges::fill(dy, S());
    if (!are_zero<S>(dx)) rule.push(dx, dy);
    for (std::uint32_t i = 0; i < dy.size(); ++i)
      Pages<A>::lane(tangents[first_output + i], k) = dy[i];
  }
}

/// Pushes the tangents of the inputs through a closed stream. It calls `reached(nodes)` as it goes,
/// which may read the tangents of those nodes that it was not yet told of, and may free older ones.
template <class S, class A, class Reached>
void sweep_forward(const Stream& stream, Pages<A>& tangents, Reached reached) {
  for (std::size_t i = 0; i < stream.end().runs; ++i) {
    const Stream::Run& run = stream.run(i);
    const auto* partials = reinterpret_cast<const S*>(run.partials.data() + run.partials.size());
    for (std::uint32_t first = run.first; first < run.end();) {
      const std::uint32_t end = std::min(run.end(), (first / page_nodes + 1) * page_nodes);
      const auto statements = run.statements.subspan(first - run.first, end - first);
      partials = end <= tangents.head_nodes()
                     ? push_statements<true>(statements, first, partials, tangents)
                     : push_statements<false>(statements, first, partials, tangents);
      reached(first = end);
    }
    if (run.rule != nullptr)
      push_rule(static_cast<const RuleOf<S>&>(*run.rule), run.end(), tangents);
  }
  reached(stream.end().nodes);
}

}  // namespace leangrad::detail
