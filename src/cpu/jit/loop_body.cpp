#include "cpu/jit/loop_body.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "cpu/jit/bundle.hpp"

namespace leangrad::detail {
namespace {

// The first loop takes a bundle of vectors at a time, and the second what that leaves.
class LoopWriter {
 public:
  LoopWriter(const Code& code, const StepRun& run, const LoopForm& form)
      : code_(code), run_(run), form_(form), build_(form.dtype, BodyBuilder::Widths::vectors) {}

  MachineBody body() && {
    const auto has_formula = [](const KernelCall& step) { return is_elementary(step.opcode); };
    if (std::ranges::any_of(run_.steps, has_formula)) add_loop(bundle_size);
    add_loop(1);
    for (const auto& [step, total] : totals_) {
      const int sums = build_.fetched(total.variable, MachineOp::whole_vector);
      build_.effect(op_for(total.counts ? Kind::add_to_count : Kind::add_to_total, step, sums));
    }
    return std::move(build_).finish();
  }

 private:
  using Kind = MachineOp::Kind;

  struct Total {
    int variable;
    bool counts;
  };

  MachineOp op_for(Kind kind, std::size_t position, int value, std::size_t part = 0) const {
    return {.kind = kind,
            .dtype = form_.dtype,
            .operands = {value, MachineOp::none, MachineOp::none},
            .immediate = position,
            .place = {.bytes = static_cast<std::int32_t>(part)}};
  }

  void add_loop(std::size_t vectors) {
    vectors_ = vectors;
    in_slot_.clear();
    build_.open_loop(static_cast<std::int64_t>(vectors));
    int failures = build_.no_lanes();  // Only whether the checks' one output is zero matters.
    for (std::size_t i = 0; i < run_.steps.size(); ++i) {
      const KernelCall& step = run_.steps[i];
      const Bundle values = in_slot_[step.to] = computed(step);
      if (run_.kept[i] || (step.output != KernelCall::no_output && !form_.summed[i])) {
        for (std::size_t part = 0; part < vectors; ++part)
          build_.effect(op_for(Kind::store, i, values[part], part));
      }
      if (!form_.summed[i]) continue;
      if (static_cast<std::size_t>(step.output) < code_.outputs) {
        add_to_total(i, values);
        continue;
      }
      for (const int each : values)
        failures = build_.op(Kind::bit_or, failures, build_.as_mask(each));
      if (std::ranges::count(run_.steps.subspan(i + 1), step.output, &KernelCall::output) == 0)
        accumulate(i, failures, true);
    }
    build_.close_block();
  }

  Bundle computed(const KernelCall& step) {
    std::array from{read(step.from[0]), read(step.from[1]), read(step.from[2])};
    // A condition may be known to hold for the whole block, or for none of it.
    const auto position =
        std::ranges::find(run_.conditions, step.condition) - run_.conditions.begin();
    if (const unsigned untaken = form_.untaken >> 2 * position & 3U; untaken != 0)
      from[step.opcode == Opcode::select ? 0 : 2].assign(vectors_,
                                                         build_.number(untaken == 2 ? 1 : 0));
    return results_of(build_, step.opcode, from[0], from[1], from[2]);
  }

  // A block is loaded where it is first read, so that it holds a register no longer than it must.
  Bundle read(std::size_t slot) {
    const auto [known, is_new] = in_slot_.try_emplace(slot);
    for (std::size_t part = 0; is_new && part < vectors_; ++part)
      known->second.push_back(first_read(slot, part));
    return known->second;
  }

  int first_read(std::size_t slot, std::size_t part) {
    if (slot >= code_.inputs && slot < code_.first_register())
      return build_.number(code_.constants[slot - code_.inputs].real());
    const auto i =
        static_cast<std::size_t>(std::ranges::find(run_.reads, slot) - run_.reads.begin());
    if (form_.bytes[i])
      return build_.as_number(build_.effect(op_for(Kind::load_mask, i, MachineOp::none, part)));
    if (!form_.uniform[i]) return build_.effect(op_for(Kind::load, i, MachineOp::none, part));
    const int value = build_.pure(op_for(Kind::broadcast, i, MachineOp::none));
    return run_.factors[i] && form_.has_ordinary_factors ? build_.as_ordinary(value) : value;
  }

  // In f64 a bundle is added up first, so that the total waits for one addition only.
  void add_to_total(std::size_t step, Bundle terms) {
    for (std::size_t left = terms.size(); form_.dtype == f64 && left > 1; terms.resize(left /= 2)) {
      for (std::size_t i = 0; i < left / 2; ++i)
        terms[i] = build_.op(Kind::add, terms[2 * i], terms[2 * i + 1]);
    }
    for (const int term : terms) accumulate(step, term, false);
  }

  void accumulate(std::size_t step, int term, bool counts) {
    const auto [total, is_new] = totals_.try_emplace(step);
    if (is_new) {
      total->second = {build_.add_variable(), counts};
      build_.set(total->second.variable, build_.no_lanes(), 0);
    }
    MachineOp op = op_for(counts ? Kind::count : Kind::accumulate, step, term);
    op.variable = total->second.variable;
    build_.effect(op);
  }

  const Code& code_;
  const StepRun& run_;
  const LoopForm& form_;
  BodyBuilder build_;
  std::map<std::size_t, Total> totals_;  // By step.

  // The open loop.
  std::size_t vectors_ = 1;
  std::map<std::size_t, Bundle> in_slot_;
};

}  // namespace

MachineBody loop_body(const Code& code, const StepRun& run, const LoopForm& form) {
  return LoopWriter(code, run, form).body();
}

}  // namespace leangrad::detail
