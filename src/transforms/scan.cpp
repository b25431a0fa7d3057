#include "leangrad/transforms/scan.hpp"

#include <algorithm>

#include "autodiff/tape/batch.hpp"
#include "compiler/run/fingerprint.hpp"
#include "core/fail.hpp"
#include "core/memory/allocator.hpp"
#include "kernel/evaluate.hpp"
#include "transforms/binomial.hpp"
#include "transforms/replay.hpp"
#include "transforms/tracking_gap.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* scan_name = "scan";
constexpr std::size_t handle_bytes = 256;

// A frame holds the state, then the parameters.
struct Loop {
  Replay step;
  std::size_t state_size;
  std::int64_t steps;
  ScanOptions options;
  std::vector<bool> needed = {};
  std::int64_t slots = INT64_MAX;  // The most frames to save, with the first.
  std::size_t fitted_bytes = 0;    // All that the measured step allocates, forward.

  void advance(Frame& frame, std::int64_t count, Fingerprint* states = nullptr) const {
    for (const std::int64_t end = frame.step + count; frame.step < end; ++frame.step) {
      Tensors next = run_forward(scan_name, step, frame);
      if (next.size() != state_size) {
        fail<ShapeError>(scan_name, "the state must stay ", state_size, " tensors, got ",
                         next.size(), " from step ", frame.step);
      }
      if (states != nullptr) states->add(next, frame.step);
      for (std::size_t i = 0; i < state_size; ++i) {
        require_same_type(frame.tensors[i], next[i], frame.step);
        // A view of a step's temporary would keep all of that alive.
        const bool pins_more =
            next[i].storage_bytes() > next[i].logical_bytes() && !next[i].requires_grad();
        frame.tensors[i] =
            pins_more ? materialise(scan_name, *Access::view(next[i])) : std::move(next[i]);
      }
    }
  }

  /// The frame before step `end - 1`, from the last saved one. It saves more on the way.
  Frame reach(std::vector<Frame>& saved, std::int64_t end) const {
    while (saved.back().step >= end) saved.pop_back();
    Frame frame = saved.back();
    while (frame.step < end - 1) {
      advance(frame, binomial_advance(end - frame.step, slots - std::ssize(saved) + 1));
      if (frame.step < end - 1) saved.push_back(frame);
    }
    return frame;
  }

  /// Runs every step from the one saved frame, and saves others for the backward pass.
  Frame record(std::vector<Frame>& saved, Fingerprint& states) {
    fit(saved[0]);
    const ThreadUsage whole;
    Frame frame = saved[0];
    while (frame.step < steps - 1) {
      const std::int64_t room = slots - std::ssize(saved) + 1;
      for (std::int64_t i = binomial_advance(steps - frame.step, room); i > 0; --i)
        advance_within_budget(frame, saved, states, whole);
      if (frame.step < steps - 1 && std::ssize(saved) < slots) saved.push_back(frame);
    }
    advance_within_budget(frame, saved, states, whole);
    return frame;
  }

  /// A step that allocates more than any before it is measured too, in the room of the states.
  void advance_within_budget(Frame& frame, std::vector<Frame>& saved, Fingerprint& states,
                             const ThreadUsage& whole) {
    const Frame before = frame;
    const std::size_t taken = whole.taken_bytes();
    advance(frame, 1, &states);
    if (whole.taken_bytes() - taken <= fitted_bytes) return;
    if (const auto peak = static_cast<std::size_t>(whole.peak_bytes());
        peak > options.budget_bytes) {
      fail<OutOfMemory>(scan_name, "step ", before.step,
                        " needs more than the earlier ones, and passed the budget of ",
                        options.budget_bytes, " bytes by ", peak - options.budget_bytes,
                        "; set spare_bytes aside for it");
    }
    saved.resize(1);
    fit(before);
  }

  /// Takes the cotangents of the state and the totals of the parameters back through one step.
  Tensors reverse(Frame frame, Tensors gradients, Fingerprint& states) const {
    Tensors cotangents(state_size);
    std::swap_ranges(cotangents.begin(), cotangents.end(), gradients.begin());
    const auto run = [&](const Tensors& inputs) {
      Tensors next = run_on(step, {inputs, frame.generators, frame.step});
      states.add(next, frame.step);
      return next;
    };
    return pull_back(std::cref(run), needed, std::move(frame.tensors), std::move(cotangents),
                     std::move(gradients));
  }

  /// The results of one step, with the needed inputs on a tape that is then dropped.
  Tensors run_tracked(Frame frame) const {
    Tape tape;
    watch_needed(tape, needed, frame.tensors);
    return step.run(frame);
  }

  /// Runs every step as record() did, and checks that tracking it changes only its rounding.
  Fingerprint repeat(Frame frame) const {
    Fingerprint states;
    while (frame.step < steps) {
      const Frame before = frame;
      const Tensors tracked = run_tracked(before);
      advance(frame, 1, &states);
      const Tensors plain(frame.tensors.data(), frame.tensors.data() + state_size);
      require_only_rounding(scan_name, step, before, plain, tracked);
    }
    return states;
  }

  /// Measures one step, forward and backward, and gives the rest of the budget to states.
  void fit(Frame first) {
    // A broadcast state would make the first step look smaller than the rest.
    const ThreadUsage usage;
    for (Tensor& x : std::span(first.tensors).first(state_size)) {
      if (!x.is_contiguous()) x = materialise(scan_name, *Access::view(x));
    }
    Frame frame = first;
    Fingerprint unused;
    const std::size_t taken = usage.taken_bytes();
    advance(frame, 1, &unused);
    fitted_bytes = std::max(fitted_bytes, usage.taken_bytes() - taken);
    std::int64_t state_bytes = 0;
    for (std::size_t i = 0; i < state_size; ++i) {
      state_bytes += static_cast<std::int64_t>(frame.tensors[i].logical_bytes());
    }
    state_bytes = std::max({state_bytes, usage.net_bytes(), std::int64_t{1}});
    Tensors gradients;
    for (std::size_t i = 0; i < needed.size(); ++i) {
      gradients.push_back(needed[i] ? ones_like(first.tensors[i]) : Tensor());
    }
    reverse(first, std::move(gradients), unused);

    // The result and its cotangent stay alive too.
    const auto least = static_cast<std::size_t>(usage.peak_bytes() + 2 * state_bytes);
    const std::size_t budget = options.budget_bytes;
    if (budget < least) {
      fail<OutOfMemory>(scan_name, "one step needs a budget of ", least, " bytes, got ", budget);
    }
    // With a small state, the handles of a saved frame take more than its elements.
    const std::size_t frame_bytes = state_bytes + handle_bytes * (first.tensors.size() + 1);
    const std::size_t room = budget - least - std::min(budget - least, options.spare_bytes);
    slots = std::min(
        slots, 1 + static_cast<std::int64_t>(std::min<std::size_t>(room / frame_bytes, steps)));
  }

  static void require_same_type(const Tensor& before, const Tensor& after, std::int64_t step) {
    if (after.shape() != before.shape()) {
      fail<ShapeError>(scan_name, "the state must keep its shape ", before.shape(), ", got ",
                       after.shape(), " from step ", step);
    }
    if (after.dtype() != before.dtype()) {
      fail<TypeError>(scan_name, "the state must stay ", before.dtype(), ", got ", after.dtype(),
                      " from step ", step);
    }
  }
};

// A frame whose tensors are in the ledger. After the first, each holds only its state.
struct SavedFrame {
  std::vector<std::reference_wrapper<Tensor>> tensors;
  std::vector<Generator> generators;
  std::int64_t step;
};

struct Memo {
  Loop loop;
  FirstRun first;
  std::vector<SavedFrame> frames = {};

  // The later states move out of the ledger, so that their room is free once they are passed.
  // A second backward pass computes them again.
  std::vector<Frame> take_frames() const {
    std::vector<Frame> taken = {{{}, frames[0].generators}};
    for (const Tensor& input : frames[0].tensors) taken[0].tensors.push_back(input);
    for (const SavedFrame& saved : std::span(frames).subspan(1)) {
      if (!std::ranges::all_of(saved.tensors, &Tensor::defined)) continue;
      Frame& frame = taken.emplace_back(Frame{taken[0].tensors, saved.generators, saved.step});
      for (std::size_t i = 0; i < loop.state_size; ++i)
        frame.tensors[i] = std::move(saved.tensors[i].get());
    }
    return taken;
  }

  Tensors backward(Tensors gradients) const {
    gradients.resize(loop.needed.size());
    std::vector<Frame> saved = take_frames();
    Fingerprint states;
    for (std::int64_t end = loop.steps; end > 0; --end)
      gradients = loop.reverse(loop.reach(saved, end), std::move(gradients), states);

    first.require_repeated(scan_name, states, saved[0].tensors, [&](Tensors inputs) {
      return loop.repeat({std::move(inputs), saved[0].generators});
    });
    return gradients;
  }
};

struct ScanRule {
  static constexpr auto name = scan_name;
  Loop& loop;
  std::vector<Generator>& generators;
  Fingerprint& states;  // After every step.

  WithResidual<Tensors, std::vector<Frame>> forward(Needs needs, const Tensors& inputs) const {
    std::vector<Frame> saved = {{inputs, generators}};
    bool is_tracked = false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      is_tracked = is_tracked || needs(i);
      loop.needed.push_back(i < loop.state_size ? is_floating_point(inputs[i].dtype()) : needs(i));
    }
    Frame frame = is_tracked ? loop.record(saved, states) : saved[0];
    loop.advance(frame, loop.steps - frame.step);
    generators = frame.generators;
    frame.tensors.resize(loop.state_size);
    return {std::move(frame.tensors), std::move(saved)};
  }

  auto pullback(Capture& capture, const Tensors& inputs, const Tensors& /*state*/,
                const std::vector<Frame>& frames) const {
    Memo memo{loop, {inputs, states}};
    std::size_t owned = loop.step.owned_bytes + memo.first.owned_bytes();
    const auto save = [&](std::span<const Tensor> tensors, const Frame& frame) {
      SavedFrame& saved = memo.frames.emplace_back(SavedFrame{{}, frame.generators, frame.step});
      for (const Tensor& x : tensors) saved.tensors.emplace_back(capture.hold(x));
      owned += sizeof(SavedFrame) + heap_bytes_of(saved.tensors) + heap_bytes_of(saved.generators);
    };
    save(inputs, frames[0]);
    // The later states are untracked, so under an outer tape they must be computed again.
    if (std::ranges::none_of(inputs, &Tensor::requires_grad)) {
      for (const Frame& frame : std::span(frames).subspan(1)) {
        save(std::span(frame.tensors).first(loop.state_size), frame);
      }
    }
    return [memo = capture.keep(std::move(memo), owned)](const Tensors& dy) {
      return memo->backward(dy);
    };
  }
};

}  // namespace

Tensors run_scan(const Replay& step, const CallInputs& inputs, std::size_t state_size,
                 std::int64_t steps, const ScanOptions& options) try {
  if (steps < 0)
    fail<DomainError>(scan_name, "the number of steps must not be negative, got ", steps);
  if (steps == 0) return {inputs.tensors.data(), inputs.tensors.data() + state_size};
  note_unbatchable_call();
  Loop loop{step, state_size, steps, options};
  Fingerprint states;
  std::vector<Generator> generators = copies_of(inputs.generators);
  Tensors state = apply_builtin(ScanRule{loop, generators, states}, inputs.tensors);
  catch_up(inputs.generators, generators);
  return state;
} catch (const std::bad_alloc&) {
  throw_out_of_memory(scan_name);
}

}  // namespace leangrad::detail
