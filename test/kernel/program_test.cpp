#include "kernel/program.hpp"

#include <algorithm>

#include "kernel/passes/differentiate.hpp"
#include "kernel/passes/stages.hpp"
#include "support.hpp"

namespace {

using lg::Expr;
using lg::detail::Graph;
using lg::detail::Opcode;
using Inputs = std::span<const Expr>;

template <class Body>
lg::detail::Program program_of(std::size_t inputs, Body body) {
  lg::detail::Trace trace(inputs);
  const Expr output = body(trace.inputs());
  return {"test", trace.finish({&output, 1})};
}

std::ptrdiff_t count(const Graph& graph, Opcode opcode) {
  return std::ranges::count(graph.code, opcode, &lg::detail::Instruction::opcode);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(kernel_program, Fixture)

BOOST_AUTO_TEST_CASE(repeated_dead_and_trivial_work_goes) {
  const auto program = program_of(2, [](Inputs x) {
    lg::log(x[1]);
    return lg::exp(x[0] * x[1]) / lg::exp(-(-x[1]) * x[0] * 1 + 0);
  });
  BOOST_CHECK_EQUAL(program.graph().code.size(), 5);  // Two inputs, mul, exp and div.
}

BOOST_AUTO_TEST_CASE(simplifying_keeps_special_values) {
  const Tensor x = lg::tensor({inf, not_a_number, 1.0});
  CHECK_VALUES(lg::fuse([](Expr a) { return a * 0; })(x), {not_a_number, not_a_number, 0});
  CHECK_VALUES(lg::fuse([](Expr a) { return a - Expr(a); })(x), {not_a_number, not_a_number, 0});
  CHECK_VALUES(lg::fuse([](Expr a) { return lg::mul0(a, 0); })(x), {0, 0, 0});
}

BOOST_AUTO_TEST_CASE(the_adjoint_shares_the_forward_work) {
  const auto program = program_of(1, [](Inputs x) { return lg::exp(lg::exp(x[0])); });
  const Graph joint = differentiate(program.graph(), 1, 1, lg::detail::Seed::inputs);
  BOOST_CHECK_EQUAL(count(joint, Opcode::exp), 2);
}

BOOST_AUTO_TEST_CASE(work_on_invariant_inputs_leaves_the_loop) {
  const auto program = program_of(2, [](Inputs x) { return x[0] * lg::log(x[1]); });
  const lg::detail::Stages& stages = stages_of(program, 0b10, 0);
  BOOST_CHECK_EQUAL(count(stages.before.program->graph(), Opcode::log), 1);
  BOOST_CHECK_EQUAL(count(stages.loop.program->graph(), Opcode::log), 0);
}

BOOST_AUTO_TEST_CASE(a_factored_sum_keeps_the_digits_of_centred_data) {
  // The offsets are -1, 0.25 and 1 in turn, and every term is exact.
  const Tensor y = lg::reshape(lg::expand(1e15 + lg::tensor({-1.0, 0.25, 1.0}), {5000, 3}), -1);
  const auto f = [&](const Tensor& mu) { return dist::Normal(mu, 1.0).log_prob_sum(y); };
  CHECK_VALUES(lg::grad(f)(1e15), {1250});
  const auto g = [&](const Tensor& w) {
    return lg::fuse([](Expr a, Expr b) { return b * (a - 1e15); }).sum(y, w);
  };
  CHECK_VALUES(lg::grad(g)(2.0), {1250});
}

BOOST_AUTO_TEST_CASE(terms_that_cancel_in_one_element_are_not_summed_apart) {
  const Tensor first = lg::arange(2000) == 0;
  const auto difference =
      lg::fuse([](Expr w, Expr a, Expr b) { return lg::exp(w * a) - lg::exp(w * b); });
  const auto f = [&](const Tensor& w) {
    return difference.sum(w, lg::where(first, 50.0, 1.0), 50.0 * first);
  };
  CHECK_VALUES(lg::grad(f)(1.0), {1999 * std::exp(1.0)});
}

BOOST_AUTO_TEST_CASE(factoring_keeps_the_zeros_and_special_values_of_the_terms) {
  const auto slope = [](const auto& term, const Tensor& x, double c) {
    return lg::grad([&](const Tensor& w) { return lg::fuse(term).sum(w, x, c); })(1.0);
  };
  const auto centred = [](Expr w, Expr x, Expr c) { return w * (x * x - c); };
  for (const double x : {0.1, 0.3, 1.7})
    CHECK_VALUES(slope(centred, x * lg::ones(3000), x * x), {0});

  const auto scaled = [](Expr w, Expr x, Expr c) { return w * x * c; };
  CHECK_VALUES(slope(scaled, lg::arange(1000) * 0 + 1e306, 1e-300), {1e9});
  CHECK_VALUES(slope(scaled, lg::arange(1000) - 499.5, inf), {not_a_number});
  CHECK_VALUES(slope(scaled, lg::arange(1000) - 9.5, inf), {not_a_number});
}

BOOST_AUTO_TEST_SUITE_END()
