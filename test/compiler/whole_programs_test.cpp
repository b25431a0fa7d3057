// The compiled peaks of the benchmark's whole programs, and the heap of their plans.
#include "../../benchmark/whole_programs.hpp"

#include <map>

#include "malloc_figures.hpp"
#include "replay_support.hpp"

namespace {

struct PeakTarget {
  double megabytes;          // At the benchmark's size.
  std::int64_t size_to_run;  // One that is quick, and no multiple of a tile.
};

const std::map<std::string, PeakTarget>& peak_targets() {
  static const std::map<std::string, PeakTarget> targets{{"chain", {8.1, 10'001}},
                                                         {"gaussian", {0.1, 100'001}},
                                                         {"mlp", {16, 251}},
                                                         {"attention", {28, 301}},
                                                         {"cross_entropy", {45, 3}},
                                                         {"gp", {75, 251}},
                                                         {"n_body", {2, 401}},
                                                         {"k_means", {2, 3001}},
                                                         {"gmm", {2, 3001}},
                                                         {"factor_model", {4, 101}},
                                                         {"mixture", {2, 30'001}},
                                                         {"transformed", {1, 200'001}},
                                                         {"zero_inflated", {0.1, 30'001}},
                                                         {"sinkhorn", {25, 61}},
                                                         {"lstm", {12, 9}},
                                                         {"wave_loop", {40, 12}}};
  return targets;
}

auto gradient_of(const whole_programs::Workload& workload) {
  return lg::value_and_grad(workload.loss, {.argnums = {0}});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_whole_programs, Fixture)

BOOST_AUTO_TEST_CASE(their_plans_meet_the_targets, CPU_ONLY) {
  for (const whole_programs::Workload& each : whole_programs::workloads()) {
    if (!peak_targets().contains(each.name)) continue;
    const auto [parameters, data] = each.inputs(each.size);
    const lg::CompileOptions options{.budget_bytes = each.budget_bytes > 0 ? each.budget_bytes
                                                                           : lg::no_memory_limit};
    const lg::PlanReport plan = lg::compile(gradient_of(each), options).plan(parameters, data);
    BOOST_TEST(plan.peak_bytes <= 1e6 * peak_targets().at(each.name).megabytes,
               each.name << " holds " << plan.peak_bytes);
    // Without tiles it also keeps to its budget, but in twice the time.
    if (std::string_view(each.name) == "sinkhorn") BOOST_CHECK_GT(kernels_in(plan, "loop"), 0);
  }
}

BOOST_AUTO_TEST_CASE(they_are_right_and_hold_what_their_plans_say, CPU_ONLY) {
  const Threads one(1);
  constexpr std::size_t workspace = 400'000;
  for (const whole_programs::Workload& each : whole_programs::workloads()) {
    if (!peak_targets().contains(each.name)) continue;
    BOOST_TEST_CONTEXT(each.name) {
      const whole_programs::Inputs inputs = each.inputs(peak_targets().at(each.name).size_to_run);
      const auto fast = lg::compile(gradient_of(each));
      const std::size_t planned = fast.plan(inputs.parameters, inputs.data).peak_bytes;
      lg::ValueAndGrad found;
      BOOST_CHECK_LE(peak_bytes_of([&] { found = fast(inputs.parameters, inputs.data); }),
                     planned + workspace);
      const auto [value, grads] = gradient_of(each)(inputs.parameters, inputs.data);
      CHECK_AGREES(found.value, value);
      for (std::size_t i = 0; i < inputs.parameters.size(); ++i)
        CHECK_AGREES(found.grads[i], grads[i], 1e-10);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_plan_reports_its_own_heap, CPU_ONLY NEEDS_GLIBC_MALLOC) {
  const Threads one(1);
  const auto check = [](const auto& f, const whole_programs::Inputs& inputs,
                        const lg::CompileOptions& options) {
    const auto gradient = lg::value_and_grad(f, {.argnums = {0}});
    lg::compile(gradient, options)(inputs.parameters,
                                   inputs.data);  // Later plans share its kernels.
    const auto fast = lg::compile(gradient, options);
    const std::size_t before = heap_in_use();
    const auto check_now = [&] {
      const auto reported = [&] {
        const lg::PlanReport plan = fast.plan(inputs.parameters, inputs.data);
        return static_cast<double>(plan.record_bytes + plan.constant_bytes);
      }();
      BOOST_CHECK_CLOSE(reported, static_cast<double>(heap_in_use() - before), 10);
    };
    check_now();
    fast(inputs.parameters, inputs.data);
    check_now();
  };
  check(whole_programs::wave_loop<100>, whole_programs::wave_inputs(8), {});
  check(whole_programs::lstm, whole_programs::lstm_inputs(30, 2, 3, 2), {});
  check(whole_programs::mlp, whole_programs::mlp_inputs(101, 16), {.tile_bytes = 20'000});
}

BOOST_AUTO_TEST_SUITE_END()
