#include "cpu/regions/pack_evaluator.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "cpu/dispatch.hpp"
#include "cpu/regions/lanes.hpp"

namespace leangrad::detail {
namespace {

// A branch takes about this many instructions, with the values that it sends through memory.
constexpr std::int64_t least_skipped_work = 40;

bool is_absorbing(Opcode opcode) { return opcode == Opcode::mul0 || opcode == Opcode::sub_mul0; }

// Whether a NaN in one operand makes the result NaN, wherever that operand is used at all.
bool passes_on_nan(Opcode opcode, int position) {
  using enum Opcode;
  constexpr std::array arithmetic{neg, add,  sub,     mul,     div,        sqrt,
                                  abs, copy, mul_add, mul_sub, neg_mul_add};
  if (opcode == select) return position > 0;
  if (opcode == flush) return position == 0;
  if (opcode == mul_where) return position < 2;
  if (opcode == unless_equal || opcode == unless_less || opcode == unless_less_equal)
    return position == 2;
  return is_absorbing(opcode) || std::ranges::count(arithmetic, opcode) > 0;
}

// The steps at which the NaN of a plain product would leave the kernel, or might be lost.
std::vector<bool> last_to_show_nan(const Code& code) {
  constexpr int unaffected = -1;
  std::vector<bool> is_watched(code.steps.size());
  std::vector<int> makers(code.first_register() + code.registers, unaffected);
  for (int i = 0; i < std::ssize(code.steps); ++i) {
    const KernelCall& step = code.steps[i];
    bool shows = is_absorbing(step.opcode);
    for (int k = 0; k < info_of(step.opcode).arity; ++k) {
      const int maker = makers[step.from[k]];
      if (maker != unaffected && passes_on_nan(step.opcode, k)) shows = true;
      if (maker != unaffected && !passes_on_nan(step.opcode, k)) is_watched[maker] = true;
    }
    is_watched[i] = shows && step.output != KernelCall::no_output;
    makers[step.to] = shows ? i : unaffected;
  }
  return is_watched;
}

class PackEvaluator {
 public:
  PackEvaluator(const RegionStep& kernel, const Code& code, std::span<const int> counts,
                BodyBuilder& build, PackOperands& operands)
      : kernel_(kernel),
        code_(code),
        counts_(counts),
        build_(build),
        operands_(operands),
        slots_(code.first_register() + code.registers),
        is_watched_(kernel.has_plain_products ? last_to_show_nan(code) : std::vector<bool>()) {}

  void run() && {
    for (std::size_t i = 0; kernel_.overwrites && i < code_.inputs; ++i) in_slot(i);
    for (std::span<const KernelCall> rest = code_.steps; !rest.empty();) {
      const auto differs = [&](const KernelCall& step) { return step.within != rest[0].within; };
      const std::span<const KernelCall> steps(rest.begin(), std::ranges::find_if(rest, differs));
      evaluate_where_taken(steps);
      rest = rest.subspan(steps.size());
    }
    fail_if_any(0);
  }

 private:
  using Kind = MachineOp::Kind;
  static constexpr int none = MachineOp::none;

  // Masks, by the lanes that they use.
  using Masks = std::map<int, int>;

  void add_to(Masks& masks, int count, int mask) {
    const auto [known, is_new] = masks.try_emplace(count, mask);
    if (!is_new) known->second = build_.op(Kind::bit_or, known->second, mask);
  }

  int any_of(const Masks& masks) {
    const int nothing = build_.no_lanes();
    int any = nothing;
    for (const auto& [count, mask] : masks) {
      const bool has_rest = build_[mask].is_vector();
      any = build_.op(
          Kind::bit_or, any,
          has_rest ? padded(build_, mask, count, nothing, lanes_in(build_.dtype())) : mask);
    }
    return any;
  }

  void fail_if_any(int depth) {
    const int fails = any_of(std::exchange(failures_, {}));
    if (fails != build_.no_lanes())
      build_.effect({Kind::fail_if, build_.dtype(), build_[fails].lanes, {fails, none, none}},
                    depth);
  }

  // One comparison takes two packs.
  void watch(const Bundle& values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const int first = values[i];
      if (i + 1 < values.size() && counts_[i + 1] == counts_[i]) ++i;
      add_to(failures_, counts_[i], build_.op(Kind::unordered, first, values[i]));
    }
  }

  int is_taken(Arms within) {
    Masks masks;
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      int is_within = build_.all_lanes();
      for (Arms arms = within; arms != 0; arms &= arms - 1) {
        const int arm = std::countr_zero(arms);
        const int holds = build_.as_mask(in_slot(code_.conditions[arm / 2])[i]);
        is_within = build_.op(arm % 2 == 0 ? Kind::bit_and : Kind::bit_and_not, holds, is_within);
      }
      add_to(masks, counts_[i], is_within);
    }
    return any_of(masks);
  }

  // The steps lie within the same arms. If no lane takes those, their values are never chosen.
  void evaluate_where_taken(std::span<const KernelCall> steps) {
    const bool may_pay = instructions_for(steps) * std::ssize(counts_) >= least_skipped_work;
    const int mask = may_pay ? is_taken(steps[0].within) : build_.all_lanes();
    if (mask == build_.no_lanes()) {
      for (const KernelCall& step : steps) slots_[step.to].assign(counts_.size(), build_.number(0));
      return;
    }
    const bool may_skip = mask != build_.all_lanes();
    const Masks outside = may_skip ? std::exchange(failures_, {}) : Masks();
    if (may_skip) build_.open_if(mask);
    for (const KernelCall& step : steps) evaluate(step);
    if (!may_skip) return;
    fail_if_any(BodyBuilder::innermost);
    close_if();
    failures_ = outside;
  }

  void close_if() {
    struct Handed {
      int* value;
      int variable;
    };
    std::vector<Handed> handed;
    for (Bundle& slot : std::span(slots_).subspan(code_.first_register())) {
      for (int& value : slot) {
        if (!build_.is_in_last_block(value)) continue;
        build_.set(handed.emplace_back(Handed{&value, build_.add_variable()}).variable, value);
      }
    }
    build_.close_block();
    for (const auto& [value, variable] : handed)
      *value = build_.fetched(variable, build_[*value].lanes);
  }

  void evaluate(const KernelCall& step) {
    Bundle values = computed(step);
    if (std::cmp_equal(step.output, code_.outputs)) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        // A check of what the packs broadcast is the same for them all.
        if (i == 0 || values[i] != values[i - 1] || counts_[i] != counts_[i - 1])
          add_to(failures_, counts_[i], build_.as_mask(values[i]));
      }
    } else if (step.output != KernelCall::no_output) {
      operands_.write(step.output, values);
    }
    if (!is_watched_.empty() && is_watched_[&step - code_.steps.data()]) watch(values);
    slots_[step.to] = std::move(values);
  }

  const Bundle& in_slot(std::size_t slot) {
    Bundle& values = slots_[slot];
    const auto is_visible = [&](int value) { return build_.is_visible(value); };
    if (slot >= code_.first_register() ||
        (!values.empty() && std::ranges::all_of(values, is_visible)))
      return values;
    if (slot < code_.inputs) return values = operands_.read(slot);
    values.assign(counts_.size(), build_.number(code_.constants[slot - code_.inputs].real()));
    return values;
  }

  Bundle computed(const KernelCall& step) {
    if (step.opcode == Opcode::lookup) return looked_up(step.from[0], step.from[1], step.from[2]);
    const Bundle& a = in_slot(step.from[0]);
    const Bundle& b = in_slot(step.from[1]);
    const Bundle& c = in_slot(step.from[2]);
    if (const std::optional<double> number = folded(step.opcode, a, b, c))
      return Bundle(a.size(), build_.number(*number));
    if (kernel_.has_plain_products && is_absorbing(step.opcode)) {
      return step.opcode == Opcode::mul0
                 ? plain_products(a, b)
                 : plain_products(results_of(build_, Opcode::sub, a, b, b), c);
    }
    if (is_generated(step.opcode)) return results_of(build_, step.opcode, a, b, c);
    Bundle results;
    for (std::size_t i = 0; i < a.size(); ++i)
      results.push_back(called(step.opcode, {a[i], b[i], c[i]}, counts_[i]));
    return results;
  }

  // Adding 0 gives a zero the sign that mul0 does.
  Bundle plain_products(Bundle a, const Bundle& b) {
    for (std::size_t i = 0; i < a.size(); ++i)
      a[i] = build_.op(Kind::mul_add, a[i], b[i], build_.number(0));
    return a;
  }

  Bundle looked_up(std::size_t table, std::size_t positions, std::size_t limit) {
    const auto last =
        static_cast<std::int32_t>(build_.known(in_slot(limit)[0], build_.dtype()).value());
    return operands_.look_up(table, in_slot(positions), last);
  }

  std::optional<double> folded(Opcode opcode, const Bundle& a, const Bundle& b, const Bundle& c) {
    const DType dtype = build_.dtype();
    const auto number_in = [&](const Bundle& values) {
      const bool is_one_value = std::ranges::count(values, values[0]) == std::ssize(values);
      return is_one_value ? build_.known(values[0], dtype) : std::nullopt;
    };
    const auto [x, y, z] = std::array{number_in(a), number_in(b), number_in(c)};
    if (!x || !y || !z) return std::nullopt;
    return dtype == f64 ? run_on_one(kernels_for(f64), opcode, *x, *y, *z)
                        : run_on_one<float>(kernels_for(f32), opcode, *x, *y, *z);
  }

  // A vector kernel is quickest on a whole vector, whose spare lanes must hold nothing unusual.
  int called(Opcode opcode, std::array<int, max_arity> operands, int count) {
    const OpcodeInfo& info = info_of(opcode);
    const int wanted = info.family == OpcodeFamily::portable ? count : lanes_in(build_.dtype());
    std::fill(operands.begin() + info.arity, operands.end(), none);
    std::uint8_t lanes = MachineOp::scalar;
    for (int& each : std::span(operands).first(info.arity)) {
      if (!build_[each].is_vector()) continue;
      Lanes filled = lanes_of(build_, each, count);
      filled.resize(wanted, Lane(filled[0]));
      each = packed(build_, span_of(filled));
      if (build_[each].is_vector()) lanes = static_cast<std::uint8_t>(wanted);
    }
    return build_.pure(
        {Kind::call, build_.dtype(), lanes, operands, none, static_cast<std::uint64_t>(opcode)});
  }

  const RegionStep& kernel_;
  const Code& code_;
  std::span<const int> counts_;
  BodyBuilder& build_;
  PackOperands& operands_;
  std::vector<Bundle> slots_;
  std::vector<bool> is_watched_;  // Of each step.
  Masks failures_;
};

}  // namespace

std::int64_t instructions_for(std::span<const KernelCall> steps) {
  std::int64_t count = 0;
  for (const KernelCall& step : steps) {
    if (step.opcode == Opcode::lookup) {
      count += 12;
    } else if (is_arithmetic(step.opcode)) {
      count += is_costly(step.opcode) ? 4 : 2;
    } else {
      count += is_generated(step.opcode) ? 25 : 40;
    }
  }
  return count;
}

void evaluate_packs(const RegionStep& kernel, const Code& code, std::span<const int> counts,
                    BodyBuilder& build, PackOperands& operands) {
  PackEvaluator(kernel, code, counts, build, operands).run();
}

}  // namespace leangrad::detail
