// This program is built with -ffast-math. Its NaN and infinities come from bits, at run time.
#include <bit>
#include <cstdint>
#include <cstdio>
#include <vector>

#include <leangrad/scalar/cmath.hpp>
#include <leangrad/scalar/derivatives.hpp>

namespace lg = leangrad;

namespace {

int failures = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("Failed: %s\n", what);
  ++failures;
}

#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__)

double from_bits(std::uint64_t bits) {
  const volatile std::uint64_t hidden = bits;
  return std::bit_cast<double>(std::uint64_t{hidden});
}

template <class T>
void check_queries(const T& nan, const T& inf, const T& one) {
  EXPECT(isnan(nan) && lg::isnan(nan) && !isnan(inf) && !isnan(one));
  EXPECT(isinf(inf) && lg::isinf(-inf) && !isinf(nan) && !isinf(one));
  EXPECT(!isfinite(nan) && !lg::isfinite(nan) && !isfinite(inf) && isfinite(one));
  EXPECT(!isnormal(nan) && !isnormal(inf) && isnormal(one));
  EXPECT(fpclassify(nan) == FP_NAN && fpclassify(inf) == FP_INFINITE);
  EXPECT(fpclassify(one) == FP_NORMAL && fpclassify(T(0)) == FP_ZERO);
  EXPECT(signbit(T(from_bits(std::uint64_t{1} << 63))) && !signbit(inf));
  EXPECT(isunordered(nan, one) && !isunordered(inf, one) && isless(one, inf));
  EXPECT(!isless(nan, one) && !islessequal(nan, one) && !islessgreater(nan, one));
  EXPECT(!isgreater(nan, one) && !isgreaterequal(nan, one));
  EXPECT(nan != one && !(nan < one) && !(nan <= one) && !(nan > 0) && !(nan >= 0));
  EXPECT(fmax(nan, one) == 1 && fmax(one, nan) == 1 && fmin(nan, one) == 1 && fmin(one, nan) == 1);
  EXPECT(isnan(max(nan, one)) && isnan(min(one, nan)) && isnan(fdim(nan, one)));
  EXPECT(isnan(lg::mul0(nan, one)) && lg::mul0(nan, T(0)) == 0);
}

}  // namespace

int main() {
  const std::vector point = {from_bits(0x7ff8000000000000), from_bits(0x7ff0000000000000), 1.0};
  const auto f = [](const auto& x) {
    check_queries(x[0], x[1], x[2]);
    return fmax(x[0], x[2]) * fmin(x[2], x[0]) + pow(x[1], -x[2]);
  };
  const std::vector<double> gradient = lg::gradient(f, point);
  for (int i = 0; i < 3; ++i) EXPECT(lg::Real(gradient[i]) == (i == 2 ? 2 : 0));
  EXPECT(lg::Real(lg::hessian(f, point)[2][2]) == 2);
  return failures;
}
