#include "cuda/simulator/functions.hpp"

#include <cmath>
#include <numbers>

#include <boost/math/special_functions/cos_pi.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/sin_pi.hpp>
#include <dlfcn.h>

#include "cuda/device/folds.hpp"
#include "cuda/device/special.hpp"

namespace gpu = leangrad::detail::gpu;

double gpu::sinpi(double x) { return std::isfinite(x) ? boost::math::sin_pi(x) : not_a_number; }
double gpu::cospi(double x) { return std::isfinite(x) ? boost::math::cos_pi(x) : not_a_number; }

namespace simulator {
namespace {

using leangrad::detail::infinity, leangrad::detail::not_a_number;

template <class T>
T erfinv(T x) {
  if (!(std::abs(x) < 1)) return static_cast<T>(std::abs(x) == 1 ? x * infinity : not_a_number);
  return static_cast<T>(boost::math::erf_inv(double{x}));
}

template <class T>
T normcdfinv(T p) {
  if (std::isnan(p) || p <= 0.0 || p >= 1.0) return erfinv<T>(p < 0 ? -2 : 2 * p - 1);
  return static_cast<T>(-std::numbers::sqrt2 * boost::math::erfc_inv(2.0 * p));
}

template <class T>
T erfcx(T given) {
  const long double x = given;
  if (!(x > 100)) return static_cast<T>(std::exp(x * x) * std::erfc(x));
  long double sum = 1;
  for (int k = 9; k > 0; k -= 2) sum = 1 - sum * k / (2 * x * x);
  return static_cast<T>(sum * std::numbers::inv_sqrtpi_v<long double> / x);
}

}  // namespace

std::string math_functions() {
  std::string lines;
  const auto add = [&](const std::string& type, int arity, const std::string& name,
                       auto* function) {
    std::string parameters = type;
    while (--arity > 0) parameters.append(", ").append(type);
    lines += declared(type, name, parameters, function);
  };
  void* libm = dlopen("libm.so.6", RTLD_NOW);
  const auto add_from_libm = [&](int arity, std::initializer_list<std::string> names) {
    for (const std::string& name : names) {
      add("double", arity, name, dlsym(libm, name.c_str()));
      add("float", arity, name + 'f', dlsym(libm, (name + 'f').c_str()));
    }
  };
  add_from_libm(1, {"fabs", "floor", "ceil",  "rint",  "sqrt",  "exp",  "expm1", "log",   "log1p",
                    "log2", "log10", "sin",   "cos",   "tan",   "asin", "acos",  "atan",  "sinh",
                    "cosh", "tanh",  "asinh", "acosh", "atanh", "erf",  "erfc",  "lgamma"});
  add_from_libm(2, {"pow", "fmax", "hypot", "atan2"});
  lines += declared("double", "ldexp", "double, int", dlsym(libm, "ldexp"));
  lines += declared("float", "ldexpf", "float, int", dlsym(libm, "ldexpf"));
  add("double", 1, "erfinv", erfinv<double>);
  add("float", 1, "erfinvf", erfinv<float>);
  add("double", 1, "normcdfinv", normcdfinv<double>);
  add("float", 1, "normcdfinvf", normcdfinv<float>);
  add("double", 1, "erfcx", erfcx<double>);
  add("float", 1, "erfcxf", erfcx<float>);

#define ADD_OWN(type, arity, name) add(type, arity, #name, gpu::name)
  ADD_OWN("double", 2, absorbing_product);
  ADD_OWN("float", 2, absorbing_productf);
  ADD_OWN("double", 2, real_sum);
  ADD_OWN("double", 2, real_product);
  ADD_OWN("double", 2, real_minimum);
  ADD_OWN("double", 2, real_maximum);
  ADD_OWN("long long", 2, integer_sum);
  ADD_OWN("long long", 2, integer_product);
  ADD_OWN("long long", 2, integer_minimum);
  ADD_OWN("long long", 2, integer_maximum);
  ADD_OWN("double", 1, digamma);
  ADD_OWN("double", 2, polygamma);
  ADD_OWN("double", 2, exp_product);
  ADD_OWN("double", 2, pow_less_one);
#define ADD_PORTABLE(name, ...) ADD_OWN("double", 3, name);
  LEANGRAD_PORTABLE_OPCODES(ADD_PORTABLE)
  return lines;
}

}  // namespace simulator
