"""Derives the polynomials of the special-function kernels, and prints them as a C++ header.

Usage: python scripts/fit_polynomials.py | clang-format > HEADER, where HEADER is
src/kernel/special/polynomial_coefficients.hpp. With the argument `bessel`, it prints the
polynomials that src/kernel/special/bessel.hpp holds.

Each one interpolates its function at Chebyshev nodes, with the fewest terms that bring the
relative error under an eighth of the type's epsilon. It needs mpmath.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.dps = 50

Real = Any  # An mpmath number.

TOLERANCES = {"f64": 2.0**-55, "f32": 2.0**-26}
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)


@dataclass(frozen=True)
class Fit:
    name: str
    comment: str
    function: Callable[[Real], Real]
    low: float
    high: float
    about_zero: bool = False  # It saves a subtraction, if the range is near zero.
    share: float = 1  # The most that it contributes to the result, which scales its error.

    @property
    def centre(self) -> float:
        return 0.0 if self.about_zero else (self.low + self.high) / 2

    def coefficients(self, tolerance: float) -> list[Real]:
        """In powers of the distance from the centre, the highest first."""
        ends = [mp.mpf(end) - self.centre for end in (self.low, self.high)]

        def centred(t: Real) -> Real:
            return self.function(self.centre + t)

        samples = [(t, centred(t)) for t in mp.linspace(*ends, 200)]
        for terms in range(2, 40):
            polynomial: list[Real] = mp.chebyfit(centred, ends, terms)
            if all(abs(mp.polyval(polynomial, t) / y - 1) < tolerance for t, y in samples):
                return polynomial
        raise ArithmeticError(f"{self.name} does not converge")


def exp_rest(r: Real) -> Real:
    return mp.hyp1f1(1, 3, r) / 2


def atanh_ratio(w: Real) -> Real:
    return mp.hyp2f1(0.5, 1, 1.5, w / 4)


def atanh_rest(z: Real) -> Real:
    return 2 * mp.hyp2f1(1.5, 1, 2.5, z) / 3


def lgamma_near_two(t: Real) -> Real:
    return mp.loggamma(2 + t) / t if abs(t) > 1e-25 else mp.digamma(2)


def digamma_near_root(x: Real) -> Real:
    return x * mp.digamma(x) / (x - DIGAMMA_ROOT)


def scaled_erfcx(u: Real) -> Real:
    if u == 1:
        return 1 / mp.sqrt(mp.pi)
    x = 4 * u / (1 - u)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x)


def erfinv_centre(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x if w > 0 else mp.sqrt(mp.pi) / 2


def erfinv_tail(r: Real) -> Real:
    w = 1 / r**2
    x = mp.sqrt(-mp.expm1(-w))
    log_complement = -w - mp.log1p(x)  # log(1 - x), which x itself cannot resolve.
    y = mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_complement, mp.sqrt(w))
    return r * y / x


def bessel_i1(r: Real) -> Real:
    if r == 0:
        return 1 / mp.sqrt(2 * mp.pi)
    return mp.exp(-1 / r) * mp.besseli(1, 1 / r) / mp.sqrt(r)


def bessel_gap(r: Real) -> Real:
    if r == 0:
        return 1 / mp.sqrt(8 * mp.pi)
    return mp.hyp1f1(1.5, 2, -2 / r) / r**1.5


FITS = [
    Fit("exp_rest", "(e^r - 1 - r) / r^2, in r", exp_rest, -0.347, 0.347, share=0.08),
    Fit("expm1_rest", "The same, but closer", exp_rest, -0.347, 0.347, share=0.4),
    Fit("atanh_ratio", "2 atanh(u / 2) / u, in u^2", atanh_ratio, 0, 0.118, about_zero=True),
    Fit("atanh_rest", "2 (atanh(s) - s) / s^3, in s^2", atanh_rest, 0, 0.0295, True, share=0.01),
    Fit("lgamma_near_two", "lgamma(2 + t) / t, in t", lgamma_near_two, -0.75, 0.25),
    Fit("digamma_near_root", "x digamma(x) / (x - root), in x", digamma_near_root, 1, 2),
    Fit("scaled_erfcx", "(x + 1/2) erfcx(x), in x / (x + 4)", scaled_erfcx, 0, 1),
    Fit("erfinv_centre", "erfinv(x) / x, in w = -log(1 - x^2)", erfinv_centre, 0, 6.25),
    Fit("erfinv_tail", "r erfinv(x) / x, in r = 1 / sqrt(w)", erfinv_tail, 0.125, 0.40625),
    Fit("erfinv_far_tail", "The same", erfinv_tail, 0.03515625, 0.125),
]

BESSEL_FITS = [
    Fit("middle_i1", "x^(1/2) i1e(x), in 1 / x", bessel_i1, 0.125, 0.5),
    Fit("middle_gap", "x^(3/2) (i0e(x) - i1e(x)), in 1 / x", bessel_gap, 0.125, 0.5),
    Fit("far_i1", "x^(1/2) i1e(x), in 1 / x", bessel_i1, 0, 0.125),
    Fit("far_gap", "x^(3/2) (i0e(x) - i1e(x)), in 1 / x", bessel_gap, 0, 0.125),
]

PREAMBLE = """\
// Polynomials for the special functions. Written by scripts/fit_polynomials.py: do not edit.
#pragma once

#include <array>
#include <cstddef>

namespace leangrad::detail::coefficients {

/// Coefficients of the powers of (variable - centre), the highest first, for each precision.
template <std::size_t Terms64, std::size_t Terms32>
struct Polynomial {
  double centre;
  std::array<double, Terms64> f64;
  std::array<double, Terms32> f32;
};
"""


def definition(fit: Fit) -> str:
    polynomials = [fit.coefficients(tolerance / fit.share) for tolerance in TOLERANCES.values()]
    sizes = ", ".join(str(len(p)) for p in polynomials)
    lists = "".join("{" + ", ".join(repr(float(c)) for c in p) + "},\n" for p in polynomials)
    return (
        f"/// {fit.comment}, from {fit.low} to {fit.high}.\n"
        f"inline constexpr Polynomial<{sizes}> {fit.name}{{\n{fit.centre},\n{lists}}};\n"
    )


def f64_definition(fit: Fit) -> str:
    numbers = ", ".join(repr(float(c)) for c in fit.coefficients(TOLERANCES["f64"]))
    return (
        f"/// {fit.comment}, from {fit.low} to {fit.high}.\n"
        f"constexpr auto {fit.name}() {{ return std::array{{{numbers}}}; }}\n"
    )


def main() -> None:
    if sys.argv[1:] == ["bessel"]:
        print("\n".join(map(f64_definition, BESSEL_FITS)))
        return
    print(PREAMBLE)
    print("/// The positive root of digamma, as the sum of two numbers of each precision.")
    for name, bits in [("f64", 52), ("f32", 23)]:
        head = mp.floor(DIGAMMA_ROOT * 2**bits) / 2**bits
        parts = f"{float(head)!r}, {float(DIGAMMA_ROOT - head)!r}"
        print(f"inline constexpr std::array digamma_root_{name}{{{parts}}};")
    print()
    for fit in FITS:
        print(definition(fit))
    print("}  // namespace leangrad::detail::coefficients")


if __name__ == "__main__":
    main()
