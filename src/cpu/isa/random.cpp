// Random numbers from Philox 4x32-10. Counter j of a stream gives its elements 2j and 2j + 1.
#include <algorithm>
#include <array>
#include <limits>

#include "cpu/isa/sleef.hpp"
#include "kernel/special/samplers.hpp"

namespace leangrad::detail::isa {
namespace {

constexpr std::int64_t batch = 128;  // pairs

template <class T>
using Halves = std::array<std::array<T, batch>, 2>;

// Only as many bits as T holds, so that the result never rounds up to 1.
template <class T>
T unit_interval(std::uint64_t bits) {
  constexpr int digits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<std::int64_t>(bits >> (64 - digits))) /
         static_cast<T>(std::int64_t{1} << digits);
}

template <class T>
void draw_uniform(const Draws& draws, std::int64_t first_pair, std::int64_t pairs, Halves<T>& out) {
  for (std::int64_t i = 0; i < pairs; ++i) {
    const auto counter = static_cast<std::uint64_t>(first_pair + i);
    const samplers::RandomBits bits = samplers::philox(draws.seed, counter, draws.call);
    out[0][i] = unit_interval<T>(bits.first);
    out[1][i] = unit_interval<T>(bits.second);
  }
}

// Box and Muller: (u, v) -> sqrt(-2 log(1 - u)) (cos 2 pi v, sin 2 pi v).
void draw_normal(const Draws& draws, std::int64_t first_pair, std::int64_t pairs,
                 Halves<double>& out) {
  using V = Vector<double>;
  constexpr auto width = static_cast<std::int64_t>(lanes<double>);
  const Tag<double> tag;
  draw_uniform(draws, first_pair, (pairs + width - 1) / width * width, out);
  for (std::int64_t i = 0; i < pairs; i += width) {
    const V log_u = sleef::log(hn::Sub(splat<V>(1), hn::LoadU(tag, &out[0][i])));
    const V radius = hn::Sqrt(hn::Mul(splat<V>(-2), log_u));
    const V half_turns = hn::Mul(splat<V>(2), hn::LoadU(tag, &out[1][i]));
    hn::StoreU(hn::Mul(radius, sleef::cospi(half_turns)), tag, &out[0][i]);
    hn::StoreU(hn::Mul(radius, sleef::sinpi(half_turns)), tag, &out[1][i]);
  }
}

template <class T, class Drawn, auto draw>
void fill(const Draws& draws, void* array) {
  T* out = static_cast<T*>(array);
  Halves<Drawn> halves;
  for (std::int64_t done = 0; done < draws.count; done += 2 * batch) {
    const std::int64_t count = std::min(2 * batch, draws.count - done);
    draw(draws, (draws.first + done) / 2, (count + 1) / 2, halves);
    for (std::int64_t i = 0; i < count; ++i) out[done + i] = static_cast<T>(halves[i % 2][i / 2]);
  }
}

}  // namespace

void add_random(Kernels& kernels) {
  kernels.f32.uniform = fill<float, float, draw_uniform<float>>;
  kernels.f64.uniform = fill<double, double, draw_uniform<double>>;
  // Drawn in f64, so that f32 reaches as far into the tails.
  kernels.f32.normal = fill<float, double, draw_normal>;
  kernels.f64.normal = fill<double, double, draw_normal>;
}

}  // namespace leangrad::detail::isa
