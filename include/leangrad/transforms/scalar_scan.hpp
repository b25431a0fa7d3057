/// @file
/// scan() for a state of active numbers. Nothing here is public.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "leangrad/transforms/scalar_rerun.hpp"

namespace leangrad::detail {

void require_scan_steps(std::int64_t steps);
[[noreturn]] void throw_changed_state(MatrixSize before, MatrixSize after, std::int64_t step);

/// Shares the budget of a scan between its saved states and the stream of a *block* of steps, which
/// the backward pass records together. It says which states to save, by the binomial schedule.
class StateSchedule {
 public:
  /// @param fixed_bytes What either pass takes besides the saved states and a block's stream.
  /// @param step What the first step records.
  StateSchedule(std::int64_t steps, std::size_t budget_bytes, std::size_t spare_bytes,
                std::size_t state_bytes, std::size_t fixed_bytes, const MemoryUse& step);

  std::size_t slots() const { return slots_; }
  std::int64_t block() const { return block_; }

  /// Forgets the states from step `end` on, and gives the slot of the last one that is left.
  std::size_t last_slot_before(std::int64_t end);
  std::int64_t step_in(std::size_t slot) const { return saved_[slot]; }

  /// Where to stop next on the way to the last block before `end`. A free slot takes that state.
  std::int64_t advance(std::int64_t from, std::int64_t end) const;
  bool has_free_slot() const { return saved_.size() < slots_; }
  std::size_t take_slot(std::int64_t step);

  /// Whether a block that takes these bytes after `steps` may go on. If not, blocks become shorter.
  bool may_extend(std::int64_t steps, std::size_t bytes);
  /// Throws OutOfMemory if a block that takes these bytes after a step has passed the budget.
  void require_room(std::int64_t step, std::size_t bytes) const;

 private:
  std::size_t budget_bytes_;
  std::size_t room_bytes_;  // What the saved states leave.
  std::size_t slots_;
  std::int64_t block_ = 1;
  std::vector<std::int64_t> saved_;  // The step that each state in a slot is for.
};

/// The state after one step.
template <class State, class Step, class... Parameters>
State stepped(const Step& step, State state, std::int64_t i, Parameters&... parameters) {
  const MatrixSize before = extent_of_numbers(state);
  // The result may be an expression that refers to the argument.
  State next = [&]() -> State {
    if constexpr (std::is_invocable_v<const Step&, State, std::int64_t, Parameters&...>) {
      return step(std::move(state), i, parameters...);
    } else {
      return step(state, i, parameters...);
    }
  }();
  const MatrixSize after = extent_of_numbers(next);
  if (after.rows != before.rows || after.columns != before.columns) {
    throw_changed_state(before, after, i);
  }
  return next;
}

/// Its operands are the first state and then the parameters.
template <class T, class Step, class State, class... X>
class ScalarScan final : public RuleOf<Inner<T>> {
  using S = Inner<T>;
  using Parameters = KeptArguments<T, X...>;
  using Bound = typename Parameters::Tuple;

 public:
  ScalarScan(Step step, const State& initial, std::int64_t steps, std::vector<T>& operands,
             const X&... parameters)
      : step_(std::move(step)),
        initial_(converted<S>(initial, inner_number)),
        size_(element_count(initial)),
        steps_(steps),
        parameters_(operands, parameters...),
        parameter_count_(operands.size() - size_) {
    this->name = "scan";
    this->own_bytes = sizeof(*this) + operands.size() * sizeof(S);
  }

  /// Runs all the steps, and saves nothing.
  State run_on_constants() const {
    return usable(
        advanced(converted<T>(initial_, as_constant<T>), 0, steps_, parameters_.as_constants()));
  }

  /// Records one step to measure it, and then runs them all.
  State run_and_save(std::size_t budget_bytes, std::size_t spare_bytes) {
    // The links and the two sweeps' adjoints, and the containers that the step works on.
    const std::size_t fixed_bytes =
        (size_ + parameter_count_) * (5 * sizeof(S) + 3 * sizeof(T)) + 4 * page_nodes * sizeof(S);
    schedule_ = std::make_unique<StateSchedule>(steps_, budget_bytes, spare_bytes,
                                                size_ * sizeof(S), fixed_bytes, first_step());
    const CountedArray<S> states(this->name, (schedule_->slots() + 1) * size_);
    Stream::current<S>().hold(*this, states.owner());
    states_ = *states;
    this->own_bytes += schedule_->slots() * sizeof(std::int64_t);

    return run_apart<S>(this->name, [&] {
      const Bound constants = parameters_.as_constants();
      store_inners(converted<T>(initial_, as_constant<T>), slot(0).data());
      auto [begin, state] = last_block(steps_, constants);
      State last = advanced(std::move(state), begin, steps_, constants);
      store_inners(last, result().data());
      return last;
    });
  }

  // The parameters precede a mark, so a step costs only those that it uses.
  void pull(std::span<const S> dy, std::span<S> dx) const override {
    Stream stream(this->name, std::type_identity<S>());
    const Bound constants = parameters_.as_constants();
    const Bound watched_parameters = parameters_.watched_by(stream);
    const std::size_t mark = stream.mark();
    Pages<S> adjoints(this->name);
    const std::span<S> state_adjoints = dx.first(size_);
    std::ranges::copy(dy, state_adjoints.begin());
    std::vector<S> expected(result().begin(), result().end());

    for (std::int64_t end = steps_; end > 0; stream.rewind(mark)) {
      const std::pair block = last_block(end, constants);
      const auto& [begin, state] = block;
      State next = watched<S>(stream, state, inner_number);
      const Stream::Position start = stream.position();
      if (!record(stream, next, begin, end, watched_parameters)) continue;
      require_repeat<State, S>(this->name, next, expected,
                               [&] { return advanced(block.second, block.first, end, constants); });
      store_inners(state, expected.data());

      const Stream::Position finish = stream.position();
      adjoints.cover(finish.nodes);
      for_each_element(usable(std::move(next)),
                       [&, weight = state_adjoints.begin()](const T& y) mutable {
                         seed(stream, adjoints, y, *weight++);
                       });
      sweep_backward<S>(stream, finish, start, adjoints);
      schedule_->require_room(end - 1, stream.saved_bytes() + adjoints.bytes());
      const std::uint32_t first = stream.position_of(mark).nodes;
      for (std::uint32_t j = 0; j < size_; ++j) state_adjoints[j] = adjoints[first + j];
      adjoints.clear(first, finish.nodes);
      end = begin;
    }
    for (std::uint32_t j = 0; j < parameter_count_; ++j) dx[size_ + j] = adjoints[first_input + j];
  }

 private:
  std::span<S> result() const { return states_.first(size_); }
  std::span<S> slot(std::size_t i) const { return states_.subspan((i + 1) * size_, size_); }

  static State usable(State state) {
    for_each_element(state, [](const T& x) { ChainRule<T>::require_usable(x); });
    return state;
  }

  // One copy of the code makes all the runs, so those on constants round alike.
  [[gnu::noinline]] State advanced(State state, std::int64_t begin, std::int64_t end,
                                   const Bound& parameters) const {
    for (std::int64_t i = begin; i < end; ++i) {
      state = std::apply(
          [&](const auto&... each) { return stepped(step_, std::move(state), i, each...); },
          parameters);
    }
    return state;
  }

  /// Records a block, unless that turns out to be too long.
  bool record(const Stream& stream, State& state, std::int64_t begin, std::int64_t end,
              const Bound& parameters) const {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::size_t bytes =
          stream.saved_bytes() + (stream.nodes() - parameter_count_) * sizeof(S);
      if (i > begin && !schedule_->may_extend(i - begin, bytes)) return false;
      state = advanced(std::move(state), i, i + 1, parameters);
      schedule_->require_room(i, stream.saved_bytes());
    }
    return true;
  }

  MemoryReport first_step() const {
    Stream stream(this->name, std::type_identity<S>());
    const Bound parameters = parameters_.watched_by(stream);
    advanced(watched<S>(stream, initial_), 0, 1, parameters);
    MemoryReport report = stream.memory();
    report.record_bytes -= std::min(report.record_bytes, (size_ + parameter_count_) * sizeof(S));
    return report;
  }

  /// The first step of the last block before `end`, and its state. It saves others on the way.
  std::pair<std::int64_t, State> last_block(std::int64_t end, const Bound& constants) const {
    const std::size_t nearest = schedule_->last_slot_before(end);
    std::int64_t begin = schedule_->step_in(nearest);
    State state = converted<T>(initial_, [next = slot(nearest).begin()](const S& /*x*/) mutable {
      return ChainRule<T>::constant(*next++);
    });
    while (end - begin > schedule_->block()) {
      const std::int64_t stop = schedule_->advance(begin, end);
      state = advanced(std::move(state), std::exchange(begin, stop), stop, constants);
      if (schedule_->has_free_slot()) store_inners(state, slot(schedule_->take_slot(stop)).data());
    }
    return {begin, std::move(state)};
  }

  Step step_;
  decltype(converted<S>(std::declval<const State&>(), inner_number)) initial_;
  std::size_t size_;
  std::int64_t steps_;
  Parameters parameters_;
  std::size_t parameter_count_;
  std::unique_ptr<StateSchedule> schedule_;
  std::span<S> states_;  // The result, and then the slots.
};

template <class Step, class Initial, class... X>
auto scan_scalars(Step step, const Initial& initial, std::int64_t steps, std::size_t budget_bytes,
                  std::size_t spare_bytes, const X&... parameters) {
  using T = WidestElement<Initial, X...>;
  require_scan_steps(steps);
  auto state = with_elements<T>(initial);
  if constexpr (is_taped<T>) {
    if (steps == 0 || element_count(state) == 0) return state;
    std::vector<T> operands = flattened<T>(state);
    auto rule = std::make_unique<ScalarScan<T, Step, decltype(state), X...>>(
        std::move(step), state, steps, operands, parameters...);
    if (!any_has_node(operands)) {
      return run_apart<Inner<T>>("scan", [&] { return rule->run_on_constants(); });
    }
    const std::size_t ties = ties_so_far;
    state = rule->run_and_save(budget_bytes, spare_bytes);
    rule->asks_for_uses = ties_so_far != ties;
    return record_rerun<T>(std::move(rule), operands, state);
  } else {
    [&](const auto&... each) {
      for (std::int64_t i = 0; i < steps; ++i) state = stepped(step, std::move(state), i, each...);
    }(with_actives<T>(parameters, [](const auto& element) { return converted_to<T>(element); })...);
    return state;
  }
}

}  // namespace leangrad::detail
