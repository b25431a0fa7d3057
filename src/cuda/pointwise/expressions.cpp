#include "cuda/pointwise/expressions.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/fail.hpp"

namespace leangrad::detail::gpu {
namespace {

// $0 is the first argument, and # the suffix that picks a function's f32 version.
struct Pattern {
  Opcode opcode;
  std::string_view text;
};

constexpr auto usual_patterns = std::to_array<Pattern>({
    {Opcode::neg, "-$0"},
    {Opcode::add, "$0 + $1"},
    {Opcode::sub, "$0 - $1"},
    {Opcode::mul, "$0 * $1"},
    {Opcode::mul0, "$0 == 0 || $1 == 0 ? 0 : $0 * $1"},
    {Opcode::abs, "fabs#($0)"},
    {Opcode::minimum, "$0 != $0 || $1 != $1 ? $0 + $1 : $0 < $1 ? $0 : $1"},
    {Opcode::maximum, "$0 != $0 || $1 != $1 ? $0 + $1 : $0 > $1 ? $0 : $1"},
    {Opcode::equal, "$0 == $1"},
    {Opcode::not_equal, "$0 != $1"},
    {Opcode::less, "$0 < $1"},
    {Opcode::less_equal, "$0 <= $1"},
    {Opcode::logical_not, "$0 == 0"},
    {Opcode::logical_and, "($0 != 0) & ($1 != 0)"},
    {Opcode::logical_or, "($0 != 0) | ($1 != 0)"},
    {Opcode::select, "$0 != 0 ? $1 : $2"},
    {Opcode::round, "rint#($0)"},
    {Opcode::lookup, "load($0 + ($1 >= 0 && $1 <= $2 ? (long long)$1 : 0))"},
    {Opcode::div, "$0 / $1"},
    {Opcode::decay, "exp#(-fabs#($0))"},
    {Opcode::softplus_given, "($0 > 0 ? $0 : 0) + log1p#($1)"},
    {Opcode::sigmoid_given, "($0 < 0 ? $1 : 1) / ($1 + 1)"},
    {Opcode::pow, "$1 == 2 ? $0 * $0 : $1 == 1 ? $0 : pow#($0, $1)"},
    // CUDA's can round the largest number up to infinity.
    {Opcode::hypot,
     "fabs#($0) + fabs#($1) == fmax#(fabs#($0), fabs#($1)) ? fabs#($0) + fabs#($1) : hypot#($0, "
     "$1)"},
    {Opcode::atan2, "atan2#($0, $1)"},
    {Opcode::ndtri, "normcdfinv#($0)"},
    {Opcode::sqrt, "sqrt#($0)"},
    {Opcode::exp, "exp#($0)"},
    {Opcode::log, "log#($0)"},
    {Opcode::log1p, "log1p#($0)"},
    {Opcode::expm1, "expm1#($0)"},
    {Opcode::log2, "log2#($0)"},
    {Opcode::log10, "log10#($0)"},
    {Opcode::sin, "sin#($0)"},
    {Opcode::cos, "cos#($0)"},
    {Opcode::tan, "tan#($0)"},
    {Opcode::asin, "asin#($0)"},
    {Opcode::acos, "acos#($0)"},
    {Opcode::atan, "atan#($0)"},
    {Opcode::sinh, "sinh#($0)"},
    {Opcode::cosh, "cosh#($0)"},
    {Opcode::tanh, "tanh#($0)"},
    {Opcode::asinh, "asinh#($0)"},
    {Opcode::acosh, "acosh#($0)"},
    {Opcode::atanh, "atanh#($0)"},
    {Opcode::erf, "erf#($0)"},
    {Opcode::erfc, "erfc#($0)"},
    {Opcode::erfinv, "erfinv#($0)"},
    {Opcode::lgamma, "lgamma#($0)"},
    {Opcode::erfcx, "erfcx#($0)"},
    {Opcode::floor, "floor#($0)"},
    {Opcode::ceil, "ceil#($0)"},
});

constexpr auto special_patterns = std::to_array<Pattern>({
    {Opcode::digamma, "digamma($0)"},
    {Opcode::polygamma, "polygamma($0, $1)"},
    {Opcode::exp_product, "exp_product($0, $1)"},
    {Opcode::pow_less_one, "pow_less_one($0, $1)"},
    {Opcode::gamma_tail, "gamma_tail($0, $1, $2)"},
    {Opcode::gamma_tail_a, "gamma_tail_a($0, $1, $2)"},
    {Opcode::gamma_tail_aa, "gamma_tail_aa($0, $1, $2)"},
    {Opcode::beta_tail, "beta_tail($0, $1, $2)"},
    {Opcode::beta_tail_a, "beta_tail_a($0, $1, $2)"},
    {Opcode::beta_tail_b, "beta_tail_b($0, $1, $2)"},
    {Opcode::beta_tail_aa, "beta_tail_aa($0, $1, $2)"},
    {Opcode::beta_tail_ab, "beta_tail_ab($0, $1, $2)"},
    {Opcode::beta_tail_bb, "beta_tail_bb($0, $1, $2)"},
});

// Integers wrap around.
constexpr auto integer_patterns = std::to_array<Pattern>({
    {Opcode::neg, "integer_product($0, -1)"},
    {Opcode::add, "integer_sum($0, $1)"},
    {Opcode::sub, "integer_sum($0, integer_product($1, -1))"},
    {Opcode::mul, "integer_product($0, $1)"},
    {Opcode::mul0, "integer_product($0, $1)"},
    {Opcode::abs, "integer_product($0, $0 < 0 ? -1 : 1)"},
    {Opcode::minimum, "integer_minimum($0, $1)"},
    {Opcode::maximum, "integer_maximum($0, $1)"},
    {Opcode::floor, "$0"},
    {Opcode::ceil, "$0"},
    {Opcode::round, "$0"},
});

const Pattern* find_in(std::span<const Pattern> patterns, Opcode opcode) {
  const auto found = std::ranges::find(patterns, opcode, &Pattern::opcode);
  return found != patterns.end() ? &*found : nullptr;
}

}  // namespace

std::string expression_for(Opcode opcode, DType dtype, std::span<const std::string> arguments) {
  const Pattern* pattern = dtype == i64 ? find_in(integer_patterns, opcode) : nullptr;
  if (pattern == nullptr) pattern = find_in(usual_patterns, opcode);
  if (pattern == nullptr) pattern = find_in(special_patterns, opcode);
  if (pattern == nullptr)
    fail<DeviceError>("kernel", "CUDA has no instruction ", static_cast<int>(opcode));

  std::string text;
  for (std::size_t i = 0; i < pattern->text.size(); ++i) {
    if (pattern->text[i] == '$') {
      text += arguments[pattern->text[++i] - '0'];
    } else if (pattern->text[i] != '#') {
      text += pattern->text[i];
    } else if (dtype == f32) {
      text += 'f';
    }
  }
  return text;
}

bool is_special(Opcode opcode) { return find_in(special_patterns, opcode) != nullptr; }

}  // namespace leangrad::detail::gpu
