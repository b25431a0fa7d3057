#include "cpu/jit/register_allocator.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace leangrad::detail {
namespace {

class RegisterAllocator {
 public:
  RegisterAllocator(const MachineBody& body, BodyShape shape, int registers)
      : body_(body), is_loop_(shape == BodyShape::loop), order_(body.size()), values_(body.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    if (is_loop_) {
      const auto is_invariant = [&](int v) { return body_[v].is_invariant; };
      first_varying_ =
          std::stable_partition(order_.begin(), order_.end(), is_invariant) - order_.begin();
    }
    find_uses();
    holders_.assign(is_loop_ ? pin_to_registers(registers) : registers, none);
  }

  Allocation run() && {
    made_.slot_of.assign(body_.size(), none);
    made_.steps.reserve(2 * body_.size());
    for (int time = 0; time < std::ssize(order_); ++time) {
      if (time == first_varying_) {
        evict_all();  // Every iteration must find the registers as the first one does.
        made_.loop_start = made_.steps.size();
      }
      place(order_[time]);
    }
    return std::move(made_);
  }

 private:
  using Action = Allocation::Step::Action;
  static constexpr int none = MachineOp::none;
  static constexpr int never = std::numeric_limits<int>::max();
  static constexpr std::int8_t in_memory = Allocation::in_memory;

  // Times are positions in `order_`.
  struct State {
    int next_use = never;
    std::array<int, 3> next_use_of_operand = {};  // After this value's own instruction.
    std::int8_t held_in = in_memory;
    bool is_read_in_loop = false;
    bool is_pinned = false;
  };

  bool is_constant(int v) const { return body_[v].kind == MachineOp::Kind::constant; }
  bool outlives_iteration(int v) const {
    return body_[v].is_invariant && values_[v].is_read_in_loop;
  }

  void find_uses() {
    for (int time = static_cast<int>(order_.size()) - 1; time >= 0; --time) {
      const std::array<int, 3>& operands = body_[order_[time]].operands;
      for (std::size_t i = 0; i < operands.size() && operands[i] != none; ++i)
        values_[order_[time]].next_use_of_operand[i] = values_[operands[i]].next_use;
      for (const int operand : operands) {
        if (operand == none) break;
        values_[operand].next_use = time;
        values_[operand].is_read_in_loop |= is_loop_ && time >= first_varying_;
      }
    }
  }

  int most_varying_at_once() const {
    int live = 0;
    int most = 0;
    for (int v = 0; v < std::ssize(body_); ++v) {
      if (body_[v].is_invariant) continue;
      const std::array<int, 3>& operands = body_[v].operands;
      for (int i = 0; i < std::ssize(operands) && operands[i] != none; ++i) {
        const bool is_repeated = std::ranges::find(operands, operands[i]) != &operands[i];
        const bool dies = values_[v].next_use_of_operand[i] == never;
        if (dies && !is_repeated && !body_[operands[i]].is_invariant) --live;
      }
      if (!body_[v].is_effect()) most = std::max(most, ++live);
    }
    return most;
  }

  // Returns how many are left. They must hold three operands, and one that comes from memory.
  int pin_to_registers(int registers) {
    const int needed = std::max(most_varying_at_once() + 1, 3);
    for (const bool totals : {true, false}) {
      for (int v = 0; v < std::ssize(body_) && registers > needed; ++v) {
        if (totals ? !body_[v].is_total() : !outlives_iteration(v)) continue;
        values_[v].is_pinned = true;
        values_[v].held_in = static_cast<std::int8_t>(--registers);
      }
    }
    return registers;
  }

  void place(int v) {
    const MachineOp& op = body_[v];
    State& value = values_[v];
    if (is_constant(v)) {
      if (value.is_pinned) made_.steps.push_back({v, Action::reload, value.held_in});
      return;
    }
    // A value that is used now is the last to be evicted, so each operand stays where it is put.
    std::array<std::int8_t, 3> from = {};
    const auto count = std::ranges::find(op.operands, none) - op.operands.begin();
    for (int i = 0; i < count; ++i) {
      const int operand = op.operands[i];
      const bool stays = i == 1 && (is_constant(operand) || outlives_iteration(operand));
      if (values_[operand].held_in == in_memory && !stays)
        made_.steps.push_back({operand, Action::reload, hold(operand, least_needed())});
      from[i] = values_[operand].held_in;
    }
    for (int i = 0; i < count; ++i) note_use(op.operands[i], value.next_use_of_operand[i]);

    if (op.kind == MachineOp::Kind::call) evict_all();
    if (op.is_total() && !value.is_pinned) made_.slot_of[v] = made_.slots++;
    if (!op.is_effect() && !value.is_pinned) {
      // An instruction of three operands overwrites the last.
      const bool reuses = count == 3 && from[2] < std::ssize(holders_) && holders_[from[2]] == none;
      hold(v, reuses ? from[2] : least_needed());
    }
    made_.steps.push_back({v, Action::compute, value.held_in, from});
  }

  void note_use(int v, int next_use) {
    State& value = values_[v];
    if (value.is_pinned) return;
    const bool was_dead = std::exchange(value.next_use, next_use) == never;
    // An invariant value leaves at once, so that it never displaces one that would need a store.
    const bool is_borrowed = outlives_iteration(v) && (is_constant(v) || made_.slot_of[v] != none);
    if (was_dead || (next_use != never && !is_borrowed)) return;
    if (value.held_in != in_memory) holders_[std::exchange(value.held_in, in_memory)] = none;
    if (!is_borrowed && made_.slot_of[v] != none) free_slots_.push_back(made_.slot_of[v]);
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

  const MachineBody& body_;
  bool is_loop_;
  std::vector<int> order_;
  std::ptrdiff_t first_varying_ = 0;
  std::vector<State> values_;
  std::vector<int> holders_;  // The value in each register that is not pinned.
  std::vector<int> free_slots_;
  Allocation made_;
};

}  // namespace

Allocation allocate_registers(const MachineBody& body, BodyShape shape, int registers) {
  return RegisterAllocator(body, shape, registers).run();
}

}  // namespace leangrad::detail
