#include "leangrad/scalar/real_tape.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <thread>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "leangrad/scalar/sweeps/sweep.hpp"

namespace leangrad {
namespace detail {

struct RealTapeState {
  static constexpr char name[] = "RealTape";

  /// A number that was watched. Its adjoint is complete once a sweep has come to `after`.
  struct Input {
    NodeId node;
    double value;
    const Real* address;  // It is only compared.
    Stream::Position after;
    double adjoint = 0;
  };

  /// The input that `x` is, if it is any.
  const Input* find(const Real& x) const {
    const NodeId node = ChainRule<Real>::node(x);
    const auto found = std::ranges::lower_bound(
        inputs, index_of(node), {}, [](const Input& each) { return index_of(each.node); });
    const bool is_same =
        found != inputs.end() && found->node == node &&
        std::bit_cast<std::uint64_t>(found->value) == std::bit_cast<std::uint64_t>(x.value());
    return is_same ? &*found : nullptr;
  }

  void require_whole(const char* operation) const {
    if (is_sweeping) {
      fail<TapeError>(operation,
                      "the tape's adjoints are incomplete, since a sweep of it has failed "
                      "or is still running");
    }
  }

  void require_recording(const char* operation) const {
    if (owner != std::this_thread::get_id()) {
      fail<TapeError>(operation, "a RealTape records only on the thread that made it");
    }
    require_whole(operation);
    if (!stream.is_current()) {
      fail<TapeError>(operation,
                      "the tape must be the newest on its thread, but a newer RealTape "
                      "or a call of gradient() has not ended");
    }
  }

  /// Runs `work`, in which a rule may call a user's function, and which is not undone if it throws.
  template <class Work>
  void sweeping(Work work) {
    is_sweeping = true;
    run_apart<double>(name, work);
    is_sweeping = false;
  }

  void add_seed(const Real& y) {
    ChainRule<Real>::require_usable(y);
    if (y.is_constant()) return;
    const Stream::Position end = stream.position();
    adjoints.cover(end.nodes);
    seed(stream, adjoints, y, 1.0);
    pending = end;
  }

  /// Pulls all that is pending to the inputs.
  void finish() {
    if (pending.nodes == 0) return;
    sweeping([&] {
      for (std::size_t i = inputs.size(); i-- > 0;) {
        Input& input = inputs[i];
        if (input.after.nodes > pending.nodes) continue;
        sweep_to(input.after);
        input.adjoint += adjoints[index_of(input.node)];
      }
      sweep_to({});
    });
  }

  void sweep_to(Stream::Position to) {
    sweep_backward<double>(stream, pending, to, adjoints);
    adjoints.clear(to.nodes, pending.nodes);
    pending = to;
  }

  Stream stream{name, std::type_identity<double>()};
  Pages<double> adjoints{name};
  Stream::Position pending;  // No later node has an adjoint.
  std::vector<Input> inputs;
  std::thread::id owner = std::this_thread::get_id();
  bool is_sweeping = false;
  std::atomic<bool> has_ended = false;
};

namespace {

/// A stream can be closed only on its own thread. So that thread shares each of its tapes, and
/// closes one that has ended on another when it next starts or ends a tape, or on its way out.
struct OpenRealTapes {
  ~OpenRealTapes() {
    for (const auto& state : states) state->stream.close();
    have_closed = true;
  }

  void drop_ended() {
    std::erase_if(states, [](const auto& state) {
      if (!state->has_ended) return false;
      state->stream.close();
      return true;
    });
  }

  std::vector<std::shared_ptr<RealTapeState>> states;
  static inline constinit thread_local bool have_closed = false;
};

thread_local OpenRealTapes open_real_tapes;

}  // namespace
}  // namespace detail

RealTape::RealTape() try : state_(std::make_shared<detail::RealTapeState>()) {
  if (detail::OpenRealTapes::have_closed) return;
  detail::open_real_tapes.drop_ended();
  detail::open_real_tapes.states.push_back(state_);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("RealTape");
}

RealTape::~RealTape() {
  state_->has_ended = true;
  state_ = nullptr;
  if (!detail::OpenRealTapes::have_closed) detail::open_real_tapes.drop_ended();
}

void RealTape::watch(Real& x) try {
  using namespace detail;
  using Rule = ChainRule<Real>;
  RealTapeState& state = *state_;
  state.require_recording("RealTape::watch");
  if (const auto* input = state.find(x); input != nullptr && input->address == &x) return;

  const NodeId old = Rule::node(x);
  const Stream* owner = x.is_constant() ? nullptr : Stream::owner_of(old);
  if (owner != nullptr && owner->operation() != RealTapeState::name) throw_foreign_real();
  // What it was computed from on this tape must still get its share.
  const NodeId node = owner == &state.stream
                          ? StatementWriter<double>().sum(old, Rule::slope(x), old, 0)
                          : state.stream.add_inputs(1);
  state.inputs.push_back({node, x.value(), &x, state.stream.position()});
  x = Rule::at_node(x.value(), node);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("RealTape::watch");
}

RealTape::Mark RealTape::mark() try {
  state_->require_recording("RealTape::mark");
  const std::size_t number = state_->stream.mark();
  return {number, state_->stream.ticket_before(number)};
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("RealTape::mark");
}

void RealTape::accumulate(const Real& y) try {
  state_->require_recording("RealTape::accumulate");
  state_->add_seed(y);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("RealTape::accumulate");
}

void RealTape::accumulate(const Real& y, Mark mark) {
  require_own("RealTape::accumulate", mark);
  accumulate(y);
  rewind(mark);
}

void RealTape::rewind(Mark mark) try {
  require_own("RealTape::rewind", mark);
  detail::RealTapeState& state = *state_;
  const detail::Stream::Position to = state.stream.position_of(mark.number_);
  if (state.pending.runs > to.runs || state.pending.nodes > to.nodes)
    state.sweeping([&] { state.sweep_to(to); });
  while (!state.inputs.empty() && detail::index_of(state.inputs.back().node) >= to.nodes) {
    state.inputs.pop_back();
  }
  state.stream.rewind(mark.number_);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("RealTape::rewind");
}

void RealTape::require_own(const char* operation, Mark mark) const {
  state_->require_recording(operation);
  if (mark.ticket_ == 0 || state_->stream.ticket_before(mark.number_) != mark.ticket_) {
    detail::fail<TapeError>(
        operation, "the mark must be one of this tape's, and not past one that it has rewound to");
  }
}

double RealTape::adjoint(const Real& x) const try {
  state_->require_whole("RealTape::adjoint");
  const auto* input = state_->find(x);
  if (input == nullptr) {
    detail::fail<TapeError>(
        "RealTape::adjoint",
        "the number must be one that this tape watches, but it was not watched, "
        "has changed since, or was watched past a mark that the tape rewound to");
  }
  state_->finish();
  return input->adjoint;
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("RealTape::adjoint");
}

MemoryReport RealTape::memory() const {
  state_->require_recording("RealTape::memory");
  return state_->stream.memory();
}

}  // namespace leangrad
