#include "infer/mcmc/autocovariance.hpp"

#include <bit>
#include <complex>
#include <numbers>

namespace leangrad::detail {
namespace {

using Spectrum = std::vector<std::complex<double>>;

// Stockham's radix-2 Fourier transform, which needs no reordering. `roots[k]` is exp(-2 pi i k /
// n).
Spectrum fourier_transform(Spectrum x, const Spectrum& roots) {
  const std::size_t half = x.size() / 2;
  Spectrum y(x.size());
  for (std::size_t run = 1; run <= half; run *= 2, x.swap(y)) {
    for (std::size_t i = 0; i < half; ++i) {
      const std::size_t start = i & ~(run - 1);
      y[i + start] = x[i] + x[i + half];
      y[i + start + run] = (x[i] - x[i + half]) * roots[start];
    }
  }
  return x;
}

}  // namespace

// By the Wiener-Khinchin theorem they are the transform of the power spectrum. Padding keeps the
// ends apart. Two chains go in as a + ib, since the real part of the result then sums their
// products.
std::vector<double> lagged_products(std::span<const double> chains, std::size_t length) {
  const std::size_t padded = std::bit_ceil(2 * length);
  const auto n = static_cast<double>(padded);
  Spectrum roots(padded / 2);
  for (std::size_t k = 0; k < roots.size(); ++k) {
    roots[k] = std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / n);
  }

  Spectrum power(padded);
  for (std::size_t first = 0; first < chains.size(); first += 2 * length) {
    Spectrum pair(padded);
    for (std::size_t t = 0; t < length; ++t)
      pair[t] = {chains[first + t], chains[first + length + t]};
    pair = fourier_transform(std::move(pair), roots);
    for (std::size_t k = 0; k < padded; ++k) power[k] += std::norm(pair[k] / n);
  }

  const Spectrum sums = fourier_transform(std::move(power), roots);
  std::vector<double> products(length);
  for (std::size_t lag = 0; lag < length; ++lag) products[lag] = sums[lag].real() * n;
  return products;
}

}  // namespace leangrad::detail
