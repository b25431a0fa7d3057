#include "cpu/samplers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <Random123/philox.h>
#include <boost/random/binomial_distribution.hpp>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/poisson_distribution.hpp>

#include "core/layout.hpp"
#include "core/non_finite.hpp"
#include "core/storage.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {
namespace {

// Past this variance the exact samplers round badly, and a count is normal to one part in 10^6.
constexpr double normal_from_variance = 1e12;
// Below this probability 1 - p keeps too few of its digits, and a binomial is Poisson to within it.
constexpr double poisson_below_probability = 1e-8;

// The random bits of one element. Its counter in the stream gives the key of a stream of its own.
class Substream {
 public:
  using result_type = std::uint64_t;

  Substream(RandomStream stream, std::int64_t element)
      : key_(philox(stream.seed, static_cast<std::uint64_t>(element), stream.call)) {}

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  result_type operator()() { return philox(key_, drawn_++, 0); }

  double normal() { return boost::random::normal_distribution<>()(*this); }
  double log_uniform() { return std::log((static_cast<double>((*this)() >> 12U) + 0.5) * 0x1p-52); }

 private:
  static std::uint64_t philox(std::uint64_t key, std::uint64_t low, std::uint64_t high) {
    const auto half = [](std::uint64_t x, unsigned i) {
      return static_cast<std::uint32_t>(x >> 32 * i);
    };
    const philox4x32_ctr_t bits =
        philox4x32_R(10, {{half(low, 0), half(low, 1), half(high, 0), half(high, 1)}},
                     {{half(key, 0), half(key, 1)}});
    return std::uint64_t{bits.v[0]} << 32U | bits.v[1];
  }

  std::uint64_t key_;
  std::uint64_t drawn_ = 0;
};

// Marsaglia and Tsang (2000). It stays in logarithms, where a tiny shape cannot underflow.
double log_gamma(Substream& bits, double shape) {
  if (!(shape > 0 && shape < infinity)) return not_a_number;
  const double shrink = shape < 1 ? bits.log_uniform() / shape : 0;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  for (;;) {
    const double z = bits.normal();
    const double t = z / (3 * std::sqrt(d));
    if (t <= -1) continue;
    // The logarithm of the acceptance is 3 d (log1p(t) - t + t^2 / 2 - t^3 / 3).
    const double log_root = std::log1p(t);
    const double rest =
        std::abs(t) < 1e-4 ? -t * t * t * t / 4 : log_root - t * (1 - t * (0.5 - t / 3));
    if (bits.log_uniform() < 3 * (d * rest)) return std::log(d) + 3 * log_root + shrink;
  }
}

double poisson(Substream& bits, double mean) {
  if (!(mean >= 0)) return not_a_number;
  if (mean == 0 || mean == infinity) return mean;
  if (mean > normal_from_variance) return std::round(mean + std::sqrt(mean) * bits.normal());
  return static_cast<double>(boost::random::poisson_distribution<std::int64_t>(mean)(bits));
}

double binomial(Substream& bits, double trials, double log_odds) {
  if (!(trials >= 0 && trials < infinity) || std::isnan(log_odds)) return not_a_number;
  if (log_odds > 0) return trials - binomial(bits, trials, -log_odds);
  const double p = 1 / (1 + std::exp(-log_odds));
  const double mean = trials * p;
  if (p < poisson_below_probability) return std::min(trials, poisson(bits, mean));
  if (mean * (1 - p) > normal_from_variance || trials > 0x1p62) {
    return std::round(mean + std::sqrt(mean * (1 - p)) * bits.normal());
  }
  const auto count = static_cast<std::int64_t>(trials);
  return static_cast<double>(boost::random::binomial_distribution<std::int64_t>(count, p)(bits));
}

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
    Substream bits(stream, i);
    const double first = *element_at(a, out.shape, i);
    if (sampler == Sampler::log_gamma) return log_gamma(bits, first);
    if (sampler == Sampler::poisson) return poisson(bits, first);
    return binomial(bits, first, *element_at(b, out.shape, i));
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
