// Fused arithmetic gives each element the bits that it had, with two exceptions: a sum may take its
// terms in another order, and scalar code has polynomials of its own for softplus and sigmoid. That
// is only rounding, until it meets a comparison or the edge of a domain, as in the acos of a
// normalised dot product. So each such kernel that leads to one stays a launch of its own.
#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>

#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"
#include "kernel/scalar_compiler.hpp"

namespace leangrad::detail {
namespace {

// What later steps need a value to share with that of an uncompiled call.
enum class Demand : std::uint8_t { nothing, sign, bits_for_sign, bits };

bool is_among(const Step& kernel, std::initializer_list<std::string_view> operations) {
  return std::ranges::count(operations, kernel.program->name()) > 0;
}

// The library's longer formulas compare too, but are continuous where they do.
bool has_edge(const Step& kernel) {
  if (is_among(kernel, {"eq", "ne"})) return std::ranges::none_of(kernel.reads, &Window::is_number);
  return is_among(kernel, {"lt", "le", "gt", "ge", "floor", "ceil", "round", "cast", "asin", "acos",
                           "acosh", "atanh"});
}

bool has_edge_at_zero(const Step& kernel) {
  if (is_among(kernel, {"pow"})) {
    const Window& exponent = kernel.reads.back();
    return !exponent.is_number() || exponent.number.real() != std::floor(exponent.number.real());
  }
  return is_among(kernel, {"eq", "ne", "sign", "sqrt", "rsqrt", "log", "log1p", "log2", "log10"});
}

// Only cancellation lets rounding decide a sign. A logarithm cancels at 1.
bool may_cancel(const Step& kernel) {
  const auto is_negative = [](const Window& x) { return x.is_number() && x.number.real() < 0; };
  return is_among(kernel, {"sub", "neg", "fuse", "log", "log2", "log10"}) ||
         (is_among(kernel, {"add", "mul", "div"}) &&
          std::ranges::any_of(kernel.reads, is_negative));
}

template <class Test>
bool has_instruction(const Step& kernel, Test test) {
  return std::ranges::any_of(kernel.program->expanded(0).graph().code, test, &Instruction::opcode);
}

bool may_have_edge(const Step& fused) {
  const auto has = [&](std::initializer_list<Opcode> opcodes) {
    return has_instruction(fused,
                           [&](Opcode each) { return std::ranges::count(opcodes, each) > 0; });
  };
  using enum Opcode;
  return has({less, less_equal, floor, ceil, round, asin, acos, acosh, atanh}) ||
         (has({sub, neg}) && has({sqrt, pow, log, log1p, log2, log10}));
}

// What a step needs of its reads, given what is needed of its writes.
Demand demand_of(const Step& step, Demand given) {
  // The many steps of a factorisation leave no tie to preserve.
  if (step.is<primitive::Factor>() || step.is<primitive::Solve>()) return Demand::nothing;
  if (!step.is_kernel() || given == Demand::bits) return given;
  if (!is_floating_point(step.dtype))
    return given == Demand::bits_for_sign ? given : Demand::nothing;
  if (has_edge(step) || (is_among(step, {"fuse"}) && may_have_edge(step))) return Demand::bits;
  if (given == Demand::bits_for_sign || (given == Demand::sign && may_cancel(step)))
    return Demand::bits_for_sign;
  if (has_edge_at_zero(step)) return Demand::sign;
  const bool keeps_sign = is_among(step, {"add", "mul", "div", "copy", "sin", "sinh", "tan", "tanh",
                                          "atan", "asinh", "expm1", "erf"});
  return keeps_sign ? given : Demand::nothing;
}

bool may_round_differently(const Step& kernel) {
  const std::int64_t count = numel_of(kernel.space);
  const auto is_total = [&](const Window& write) { return kernel.is_total(write); };
  const bool rounds = kernel.fold == Fold::sum || kernel.fold == Fold::product;
  return is_floating_point(kernel.dtype) &&
         ((rounds && std::ranges::any_of(kernel.writes, is_total)) ||
          (count <= ScalarCompiler::most_inlined_logistic && has_instruction(kernel, is_logistic)));
}

}  // namespace

void pin_rounding(Script& script) {
  std::vector<Demand> demands(script.buffers.size());
  std::for_each(script.steps.rbegin(), script.steps.rend(), [&](Step& step) {
    Demand given = Demand::nothing;
    for (const Window& write : step.writes) given = std::max(given, demands[write.buffer]);
    const Demand needed = demand_of(step, given);
    for (const Window& read : step.reads) {
      if (!read.is_number()) demands[read.buffer] = std::max(demands[read.buffer], needed);
    }
    if (given >= Demand::bits_for_sign && step.is_kernel() && may_round_differently(step)) {
      step.kind = Step::Kind::pinned_kernel;
      step.decides_comparison = given == Demand::bits;
    }
  });
}

}  // namespace leangrad::detail
