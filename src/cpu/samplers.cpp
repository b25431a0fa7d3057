#include "cpu/samplers.hpp"

#include <algorithm>
#include <cmath>

#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "cpu/threads.hpp"
#include "kernel/special/samplers.hpp"

namespace leangrad::detail {
namespace {

// The element of `x` at a row-major position of `space`, over which all but `inner` of its axes are
// broadcast.
const double* element_at(const View& x, const Shape& space, std::int64_t position, int inner = 0) {
  const auto* element = reinterpret_cast<const double*>(x.data);
  for (int axis = space.rank() - 1; axis >= 0 && x.numel > 1; --axis) {
    element += position % space[axis] * broadcast_stride(x, axis, space.rank() + inner);
    position /= space[axis];
  }
  return element;
}

template <class Compute>
void fill(const View& out, Compute compute) {
  constexpr double work_per_element = 256;
  share_out("sample", out.numel, work_per_element * static_cast<double>(out.numel),
            [&](std::int64_t begin, std::int64_t end) {
              auto* results = reinterpret_cast<double*>(out.data);
              for (std::int64_t i = begin; i < end; ++i) results[i] = compute(i, results[i]);
            });
}

}  // namespace

void sample_by_rejection(Sampler sampler, RandomStream stream, const View& a, const View& b,
                         const View& out) {
  fill(out, [&](std::int64_t i, const double& /*unwritten*/) {
    return samplers::draw(sampler, {stream.seed, stream.call, static_cast<std::uint64_t>(i)},
                          *element_at(a, out.shape, i), *element_at(b, out.shape, i));
  });
}

void search_totals(const View& totals, const View& shares) {
  const std::int64_t length = totals.shape[-1];
  fill(shares, [&](std::int64_t i, double share) {
    const double* row = element_at(totals, shares.shape, i, 1);
    // Staying under the total keeps it off any weights of zero at the end.
    const double target = std::min(share * row[length - 1], std::nextafter(row[length - 1], 0.0));
    return static_cast<double>(std::upper_bound(row, row + length - 1, target) - row);
  });
}

}  // namespace leangrad::detail
