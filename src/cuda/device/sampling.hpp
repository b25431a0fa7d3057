// Random numbers, from the same counters as on the CPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/device/arrays.hpp"
#include "kernel/special/samplers.hpp"

namespace leangrad::detail::gpu {

/// Counter j of a stream gives its elements 2j and 2j + 1.
struct DrawPairs {
  static constexpr const char* name = "DrawPairs";
  Array out;
  Index count;
  std::uint64_t seed, call;
  Index first_pair;
  bool is_normal;

  void operator()(Index pair) const {
    const samplers::RandomBits bits = samplers::philox(seed, first_pair + pair, call);
    double first = unit_interval(bits.first);
    double second = unit_interval(bits.second);
    if (is_normal) {
      // Box and Muller: (u, v) -> sqrt(-2 log(1 - u)) (cos 2 pi v, sin 2 pi v).
      const double radius = std::sqrt(-2 * std::log(1 - first));
      first = radius * cospi(2 * second);
      second = radius * sinpi(2 * second);
    }
    out.set_real(2 * pair, first);
    if (2 * pair + 1 < count) out.set_real(2 * pair + 1, second);
  }

  // Only as many bits as the result holds, so that it never rounds up to 1.
  double unit_interval(std::uint64_t bits) const {
    return out.type == Array::Type::single && !is_normal
               ? static_cast<double>(bits >> 40U) * 0x1p-24
               : static_cast<double>(bits >> 11U) * 0x1p-53;
  }
};

struct DrawByRejection {
  static constexpr const char* name = "DrawByRejection";
  Sampler sampler;
  std::uint64_t seed, call;
  Index first;
  const double* a;
  const double* b;
  double* out;
  Space<2> space;

  void operator()(Index i) const {
    const auto at = space.locate(i);
    store(out + i, samplers::draw(sampler, {seed, call, static_cast<std::uint64_t>(first + i)},
                                  load(a + at[0]), load(b + at[1])));
  }
};

struct SearchTotals {
  static constexpr const char* name = "SearchTotals";
  const double* totals;
  double* shares;
  Index length;
  Space<1> rows;

  void operator()(Index i) const {
    const double* row = totals + rows.locate(i)[0];
    const double all = load(row + length - 1);
    // Staying under the total keeps it off any weights of zero at the end.
    const double target = std::min(load(shares + i) * all, std::nextafter(all, 0.0));
    Index low = 0;
    for (Index high = length - 1; low < high;) {
      const Index middle = (low + high) / 2;
      if (target < load(row + middle)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    store(shares + i, low);
  }
};

}  // namespace leangrad::detail::gpu
