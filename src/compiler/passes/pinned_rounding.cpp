// Fused arithmetic gives each element the bits that it had, but a sum may take its terms in another
// order. That is only rounding, until it meets a comparison or the edge of a domain, as in the acos
// of a normalised dot product. So each such kernel that leads to one stays a launch of its own.
#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/sequences.hpp"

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
  if (!step.is_launch() || given == Demand::bits) return given;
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

void pin_steps(Script& script, std::vector<Demand>& demands);

// A demand on a state reaches the indices before, so the body is visited until none rises.
void pin_sequence(Step& step, std::vector<Demand>& outer) {
  const auto has_raised = [&](Script& body) {
    const auto port_of = [&](const Buffer& buffer) {
      const bool is_port = buffer.is_argument();
      return is_port ? step.reads[buffer.slot].buffer : nowhere;
    };
    std::vector<Demand> demands;
    for (const Buffer& each : body.buffers)
      demands.push_back(port_of(each) != nowhere ? outer[port_of(each)] : Demand::nothing);
    pin_steps(body, demands);
    bool has_risen = false;
    for (std::size_t i = 0; i < demands.size(); ++i) {
      const std::size_t port = port_of(body.buffers[i]);
      if (port == nowhere || demands[i] <= outer[port]) continue;
      outer[port] = demands[i];
      has_risen = true;
    }
    return has_risen;
  };
  edit_sequence(step, [&](ScriptLoop& loop) {
    while (has_raised(loop.body) || has_raised(loop.rest)) {
    }
  });
}

void pin_steps(Script& script, std::vector<Demand>& demands) {
  std::for_each(script.steps.rbegin(), script.steps.rend(), [&](Step& step) {
    if (is_sequence(step)) return pin_sequence(step, demands);
    Demand given = Demand::nothing;
    for (const Window& write : step.writes) given = std::max(given, demands[write.buffer]);
    const Demand needed = demand_of(step, given);
    for (const Window& read : step.reads) {
      if (!read.is_number()) demands[read.buffer] = std::max(demands[read.buffer], needed);
    }
    if (given >= Demand::bits_for_sign && step.is<primitive::ScatterAdd>()) step.is_exact = true;
    if (given >= Demand::bits_for_sign && step.is_launch() && depends_on_order(step)) {
      step.kind = Step::Kind::pinned_kernel;
      step.decides_comparison = given == Demand::bits;
    }
  });
}

}  // namespace

void pin_rounding(Script& script) {
  std::vector<Demand> demands(script.buffers.size());
  pin_steps(script, demands);
}

}  // namespace leangrad::detail
