#include "cpu/jit/register_allocator.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <span>
#include <utility>

namespace leangrad::detail {
namespace {

class RegisterAllocator {
 public:
  RegisterAllocator(const MachineBody& body, int registers)
      : ops_(body.ops),
        registers_(registers),
        values_(ops_.size()),
        loop_ends_(body.loops.size()),
        outlive_loop_(body.loops.size()),
        variables_in_(body.variables, in_memory),
        holders_(registers, none),
        made_{{}, std::vector(ops_.size(), none), body.variables} {
    find_uses();
  }

  Allocation run() && {
    made_.steps.reserve(2 * ops_.size());
    for (int v = 0; v < std::ssize(ops_); ++v) {
      if (ops_[v].kind == Kind::begin_loop) begin_loop(v);
      if (!is_constant(v)) place(v);
      if (ops_[v].kind == Kind::end_loop) end_loop(v);
    }
    return std::move(made_);
  }

 private:
  using Kind = MachineOp::Kind;
  using Action = Allocation::Step::Action;
  static constexpr int none = MachineOp::none;
  static constexpr int never = std::numeric_limits<int>::max();
  static constexpr std::int8_t in_memory = Allocation::in_memory;

  struct State {
    int next_use = never;
    std::array<int, 3> next_use_of_operand = {};  // After this value's own instruction.
    int last_loop = none;  // The last that reads it from outside. It lives until that ends.
    int needed_until = 0;
    std::int8_t held_in = in_memory;
    bool is_pinned = false;
  };

  bool is_constant(int v) const { return ops_[v].kind == Kind::constant; }

  std::span<const int> operands_of(int v) const {
    return {ops_[v].operands.begin(), std::ranges::find(ops_[v].operands, none)};
  }

  void find_uses() {
    for (int v = static_cast<int>(ops_.size()); v-- > 0;) {
      if (ops_[v].kind == Kind::end_loop) loop_ends_[ops_[v].immediate] = v;
      for (std::size_t i = 0; const int operand : operands_of(v))
        values_[v].next_use_of_operand[i++] = values_[operand].next_use;
      for (const int operand : operands_of(v)) values_[operand].next_use = v;
    }
    std::vector<int> open;
    for (int v = 0; v < std::ssize(ops_); ++v) {
      if (ops_[v].kind == Kind::begin_loop) open.push_back(v);
      if (ops_[v].kind == Kind::end_loop) open.pop_back();
      for (const int operand : operands_of(v)) {
        const auto later = std::ranges::upper_bound(open, operand);
        State& value = values_[operand];
        value.last_loop = later == open.end() ? none : static_cast<int>(ops_[*later].immediate);
        value.needed_until = later == open.end() ? v : loop_ends_[value.last_loop];
      }
    }
    for (int v = 0; v < std::ssize(ops_); ++v) {
      if (values_[v].last_loop != none) outlive_loop_[values_[v].last_loop].push_back(v);
    }
  }

  // Every iteration must find the registers as the first one does.
  void begin_loop(int begin) {
    evict_all();
    const int end = loop_ends_[ops_[begin].immediate];
    const auto takes_all = [](const MachineOp& op) {
      return op.kind == Kind::begin_loop || op.kind == Kind::call;
    };
    if (std::any_of(&ops_[begin + 1], &ops_[end], takes_all)) return;

    // They must hold three operands, and one that comes from memory.
    const int needed = std::max(most_at_once(begin, end) + 1, 4);
    const auto pin = [&](Action load, int each, std::int8_t& held_in) {
      if (std::ssize(holders_) <= needed) return false;
      holders_.pop_back();
      held_in = static_cast<std::int8_t>(holders_.size());
      made_.steps.push_back(pins_.emplace_back(Allocation::Step{each, load, held_in}));
      return true;
    };
    for (const int each : carried_in(begin, end))
      pin(Action::load_variable, each, variables_in_[each]);
    for (const int each : invariants_in(begin, end))
      values_[each].is_pinned = pin(Action::reload, each, values_[each].held_in);
  }

  void end_loop(int end) {
    for (const Allocation::Step& pin : std::exchange(pins_, {})) {
      if (pin.action == Action::load_variable) {
        made_.steps.push_back({pin.value, Action::store_variable, pin.held_in});
        variables_in_[pin.value] = in_memory;
      } else {
        values_[pin.value].is_pinned = false;
        values_[pin.value].held_in = in_memory;
      }
    }
    holders_.resize(registers_, none);
    for (const int v : outlive_loop_[ops_[end].immediate]) free_slot_of(v);
  }

  // Of a loop's own values.
  int most_at_once(int begin, int end) const {
    std::vector<int> dying(end - begin + 1);
    int live = 0;
    int most = 0;
    for (int v = begin; v < end; ++v) {
      live -= dying[v - begin];
      if (ops_[v].is_effect()) continue;
      most = std::max(most, ++live);
      ++dying[values_[v].needed_until - begin];
    }
    return most;
  }

  // The variables that one iteration hands to the next.
  std::vector<int> carried_in(int begin, int end) const {
    std::vector<int> seen, carried;
    for (int v = begin; v < end; ++v) {
      const int variable = ops_[v].variable;
      if (variable == none || std::ranges::count(seen, variable) > 0) continue;
      seen.push_back(variable);
      if (ops_[v].kind != Kind::assign) carried.push_back(variable);
    }
    return carried;
  }

  // Those that would need the most loads come first.
  std::vector<int> invariants_in(int begin, int end) const {
    std::map<int, int> loads;
    for (int v = begin; v < end; ++v) {
      for (int i = 0; const int operand : operands_of(v)) {
        if (operand < begin) loads[operand] += i == 1 ? 1 : 2;
        ++i;
      }
    }
    std::vector<int> found;
    found.reserve(loads.size());
    for (const auto& [value, count] : loads) found.push_back(value);
    std::ranges::stable_sort(found, std::greater(), [&](int v) { return loads[v]; });
    return found;
  }

  void place(int v) {
    const MachineOp& op = ops_[v];
    const std::span<const int> operands = operands_of(v);
    // A value that is used now is the last to be evicted, so each operand stays where it is put.
    std::array<std::int8_t, 3> from = {};
    const std::size_t unloaded = operand_from_memory(v);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (values_[operands[i]].held_in == in_memory && i != unloaded)
        made_.steps.push_back({operands[i], Action::reload, hold(operands[i], least_needed())});
      from[i] = values_[operands[i]].held_in;
    }
    for (std::size_t i = 0; i < operands.size(); ++i)
      note_use(operands[i], v, values_[v].next_use_of_operand[i]);
    if (op.kind == Kind::call || op.kind == Kind::begin_if || op.kind == Kind::end_if ||
        op.kind == Kind::end_loop)
      evict_all();

    if (!op.is_effect()) {
      // A multiply-add overwrites one of its operands.
      const auto is_free = [&](int i) {
        return i >= 0 && i < std::ssize(holders_) && holders_[i] == none;
      };
      const auto* reused = std::find_if(from.data(), from.data() + operands.size(), is_free);
      hold(v, reused != from.data() + operands.size() ? *reused : least_needed());
    }
    made_.steps.push_back({v, Action::compute, values_[v].held_in, from,
                           op.variable != none ? variables_in_[op.variable] : in_memory});
    for (const int operand : operands) {
      if (values_[operand].needed_until == v) free_slot_of(operand);
    }
  }

  // A computation may read its second operand in place. A multiply-add may read its last instead.
  std::size_t operand_from_memory(int v) const {
    const std::array<int, 3>& operands = ops_[v].operands;
    if (!ops_[v].is_computation()) return operands.size();
    const auto is_held = [&](int i) { return values_[operands[i]].held_in != in_memory; };
    return ops_[v].kind == Kind::mul_add && is_held(1) && !is_held(2) ? 2 : 1;
  }

  void note_use(int v, int now, int next_use) {
    State& value = values_[v];
    value.next_use = next_use;
    if (value.is_pinned || value.held_in == in_memory) return;
    // A constant stays only for the rest of a bundle, lest it displace a value that needs a store.
    if (value.needed_until == now || (is_constant(v) && next_use > now + 2))
      holders_[std::exchange(value.held_in, in_memory)] = none;
  }

  void free_slot_of(int v) {
    if (made_.slot_of[v] != none && std::exchange(values_[v].needed_until, 0) != 0)
      free_slots_.push_back(made_.slot_of[v]);
  }

  int least_needed() const {
    const auto empty = std::ranges::find(holders_, none);
    const auto next_use = [&](int v) { return values_[v].next_use; };
    const auto chosen =
        empty != holders_.end() ? empty : std::ranges::max_element(holders_, {}, next_use);
    return static_cast<int>(chosen - holders_.begin());
  }

  std::int8_t hold(int v, int chosen) {
    evict(chosen);
    holders_[chosen] = v;
    return values_[v].held_in = static_cast<std::int8_t>(chosen);
  }

  void evict(int chosen) {
    const int v = std::exchange(holders_[chosen], none);
    if (v == none) return;
    const std::int8_t from = std::exchange(values_[v].held_in, in_memory);
    if (is_constant(v) || made_.slot_of[v] != none) return;
    if (free_slots_.empty()) free_slots_.push_back(made_.slots++);
    made_.slot_of[v] = free_slots_.back();
    free_slots_.pop_back();
    made_.steps.push_back({v, Action::spill, from});
  }

  void evict_all() {
    for (int i = 0; i < std::ssize(holders_); ++i) evict(i);
  }

  const std::vector<MachineOp>& ops_;
  int registers_;
  std::vector<State> values_;
  std::vector<int> loop_ends_;
  std::vector<std::vector<int>> outlive_loop_;
  std::vector<std::int8_t> variables_in_;
  std::vector<int> holders_;  // The value in each register that is not pinned.
  std::vector<Allocation::Step> pins_;
  std::vector<int> free_slots_;
  Allocation made_;
};

}  // namespace

Allocation allocate_registers(const MachineBody& body, int registers) {
  return RegisterAllocator(body, registers).run();
}

}  // namespace leangrad::detail
