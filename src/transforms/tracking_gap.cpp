// A gap is rounding if it is small beside the result. A result that cancels has no size to be
// judged by, so the gap may also be small beside what a slight change of the inputs does.
#include "transforms/tracking_gap.hpp"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "compiler/run/fingerprint.hpp"
#include "leangrad/core/error.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"

namespace leangrad::detail {
namespace {

// It is well above the rounding of f32, in which any function may compute.
constexpr double slight = 0x1p-16;

double largest_finite(const Tensor& x) {
  return x.numel() == 0 ? 0 : amax(where(isfinite(x), abs(x), 0)).item();
}

// One for each result. Only real results have gradients to be wrong.
std::vector<double> gaps_between(const char* name, const Tensors& plain, const Tensors& other) {
  if (!std::ranges::equal(plain, other, {}, &Tensor::shape, &Tensor::shape))
    throw_not_repeated(name);
  std::vector<double> gaps(plain.size());
  for (std::size_t i = 0; i < plain.size(); ++i) {
    if (is_floating_point(plain[i].dtype()))
      gaps[i] = largest_finite(untracked(other[i]) - plain[i]);
  }
  return gaps;
}

Frame nudged(Frame frame, double share) {
  for (Tensor& x : frame.tensors) {
    if (x.defined() && is_floating_point(x.dtype())) x = x + share * where(x == 0, 1, x);
  }
  return frame;
}

}  // namespace

void require_only_rounding(const char* name, const Replay& replay, const Frame& frame,
                           const Tensors& plain, const Tensors& tracked) {
  if (!Fingerprint(tracked).differs_from(Fingerprint(plain))) return;
  std::vector<double> gaps = gaps_between(name, plain, tracked);
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    if (gaps[i] > 0) gaps[i] -= 4 * slight * largest_finite(plain[i]);
  }
  if (std::ranges::none_of(gaps, [](double gap) { return gap > 0; })) return;

  const auto run_nudged = [&](double share) {
    Frame moved = nudged(frame, share);
    return run_forward(name, replay, moved);
  };
  try {
    for (const double share : {slight, -slight, 3 * slight, -3 * slight}) {
      const Tensors results = run_nudged(share);
      const auto covers = [](double change, double gap) { return 16 * change >= gap; };
      if (!std::ranges::equal(gaps_between(name, plain, results), gaps, covers)) continue;
      // A function that tosses a coin would cover any gap.
      const Fingerprint expected(results);
      for (int run = 0; run < 8; ++run) {
        if (Fingerprint(run_nudged(share)).differs_from(expected)) throw_not_repeated(name);
      }
      return;
    }
  } catch (const DomainError&) {
    // The inputs are on the edge of a domain, where rounding can do anything.
    return;
  }
  throw_not_repeated(name);
}

}  // namespace leangrad::detail
