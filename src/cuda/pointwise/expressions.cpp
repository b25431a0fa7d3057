#include "cuda/pointwise/expressions.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <string_view>

// What CUDA's math library adds to C's. They are declared so that the meanings can be checked.
namespace leangrad::detail::cuda_math {

double erfcx(double x);
double erfinv(double x);
double normcdfinv(double p);

/// For each opcode, whether its meaning calls nothing that a kernel lacks.
template <class T>
constexpr std::array has_meaning = {
#define LEANGRAD_NONE(...) false,
#define LEANGRAD_CHECK(name, arity, cost, family, ...) \
  requires(T a, T b, T c) { __VA_ARGS__; }             \
  ,
    LEANGRAD_STRUCTURAL_OPCODES(LEANGRAD_NONE) LEANGRAD_OPCODES_WITH_MEANING(LEANGRAD_CHECK)
#undef LEANGRAD_CHECK
#undef LEANGRAD_NONE
};

}  // namespace leangrad::detail::cuda_math

namespace leangrad::detail::gpu {
namespace {

constexpr std::array meanings = {
#define LEANGRAD_TEXT(name, arity, cost, family, ...) std::string_view("" #__VA_ARGS__),
    LEANGRAD_OPCODES(LEANGRAD_TEXT)
#undef LEANGRAD_TEXT
};

// An expression that is printed in place of an opcode's meaning.
struct Pattern {
  Opcode opcode;
  std::string_view text;
};

constexpr auto real_patterns = std::to_array<Pattern>({
    {Opcode::lookup, "load(a + (b >= 0 && b <= c ? (long long)b : 0))"},
    // CUDA's is not exact even for powers of two, by which products and matrices are scaled.
    {Opcode::pow,
     "b == 2 ? a * a : b == 1 ? a : "
     "a == 2 && b == floor(b) && fabs(b) < 4096 ? ldexp((T)1, (int)b) : pow(a, b)"},
    // CUDA's can round the largest number up to infinity.
    {Opcode::hypot,
     "fabs(a) + fabs(b) == fmax(fabs(a), fabs(b)) ? fabs(a) + fabs(b) : hypot(a, b)"},
});

// Integers wrap around.
constexpr auto integer_patterns = std::to_array<Pattern>({
    {Opcode::neg, "integer_product(a, -1)"},
    {Opcode::add, "integer_sum(a, b)"},
    {Opcode::sub, "integer_sum(a, integer_product(b, -1))"},
    {Opcode::mul, "integer_product(a, b)"},
    {Opcode::mul0, "integer_product(a, b)"},
    {Opcode::abs, "integer_product(a, a < 0 ? -1 : 1)"},
    {Opcode::minimum, "integer_minimum(a, b)"},
    {Opcode::maximum, "integer_maximum(a, b)"},
    {Opcode::floor, "a"},
    {Opcode::ceil, "a"},
    {Opcode::round, "a"},
});

static_assert(std::ranges::all_of(
                  all_opcodes,
                  [](const OpcodeInfo& each) {
                    return each.family == OpcodeFamily::structural || is_special(each.opcode) ||
                           cuda_math::has_meaning<double>[static_cast<std::size_t>(each.opcode)];
                  }),
              "an opcode calls a function that neither CUDA nor special.hpp has");

std::string pattern_for(Opcode opcode, DType dtype) {
  const OpcodeInfo& info = info_of(opcode);
  if (info.family == OpcodeFamily::portable)
    return info.name + std::string(info.arity == 1   ? "(a, 0, 0)"
                                   : info.arity == 2 ? "(a, b, 0)"
                                                     : "(a, b, c)");
  using Patterns = std::span<const Pattern>;
  for (const Pattern& own : dtype == i64 ? Patterns(integer_patterns) : Patterns(real_patterns)) {
    if (own.opcode == opcode) return std::string(own.text);
  }
  return std::string(meanings[static_cast<std::size_t>(opcode)]);
}

}  // namespace

std::string expression_for(Opcode opcode, DType dtype, std::span<const std::string> arguments) {
  const std::string pattern = pattern_for(opcode, dtype);
  // As in C, the f32 version of a function ends in f.
  const bool has_suffix = dtype == f32 && !is_special(opcode) && opcode != Opcode::lookup;
  std::string text;
  for (std::size_t i = 0, end = 0; i < pattern.size(); i = end) {
    while (std::isalnum(pattern[end]) != 0 || pattern[end] == '_') ++end;
    const bool is_word = end > i;
    if (!is_word) ++end;
    const std::string token = pattern.substr(i, end - i);
    text += token == "a" || token == "b" || token == "c" ? arguments[token[0] - 'a'] : token;
    if (is_word && has_suffix && pattern[end] == '(') text += 'f';
  }
  return text;
}

}  // namespace leangrad::detail::gpu
