#include "leangrad/autodiff/apply.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <string>

#include "autodiff/tape/kept_object_observer.hpp"
#include "autodiff/tape/recording.hpp"
#include "core/fail.hpp"
#include "core/mutex.hpp"
#include "core/once.hpp"
#include "core/small_vector.hpp"

namespace leangrad {

bool Needs::operator()(std::size_t input) const {
  return refs_[detail::checked_input("needs", input, refs_.size())] != nullptr;
}

namespace detail {
namespace {

// The open tapes that track any of the references, oldest first.
SmallVector<Recording*, 4> tapes_of(const char* name, std::span<const TapeRef* const> refs) {
  SmallVector<Recording*, 4> tapes;
  for (const TapeRef* ref : refs) {
    for (; ref != nullptr; ref = first_live(ref->older.get())) {
      Recording* tape = &recording_of(name, *ref);
      if (std::find(tapes.begin(), tapes.end(), tape) == tapes.end()) tapes.push_back(tape);
    }
  }
  std::sort(tapes.begin(), tapes.end(), [](auto* a, auto* b) { return a->id() < b->id(); });
  return tapes;
}

// Returns whether any output can have a cotangent.
bool check_outputs(const char* name, std::span<Tensor> outputs) {
  bool differentiable = false;
  for (Tensor& output : outputs) {
    differentiable = is_floating_point(view_of(name, output).dtype) || differentiable;
    if (output.requires_grad()) {
      fail<TapeError>(name,
                      "forward must get every tracked tensor as an input of apply, but its "
                      "result depends on another");
    }
    Access::set_tape_ref(output, {});
  }
  return differentiable;
}

}  // namespace

void Application::run(const char* name, std::span<const std::span<Tensor>> inputs,
                      bool sums_broadcasts, Author author) try {
  SmallVector<Tensor*> tensors;
  SmallVector<Shared<TapeRef>> held;
  SmallVector<const TapeRef*> refs;
  for (const std::span<Tensor> group : inputs) {
    for (Tensor& input : group) {
      if (!input.defined()) throw_undefined(name);
      tensors.push_back(&input);
      held.push_back(Access::take_tape_ref(input));
      refs.push_back(first_live(held.back().get()));
    }
  }
  if (author == Author::user) note_unbatchable_call();
  const auto tapes = tapes_of(name, span_of(refs));

  const ReadBarrier barrier;
  const std::span<Tensor> outputs = forward(Needs(span_of(refs)));
  if (!check_outputs(name, outputs)) return;

  // Each tape's pullback sees the inputs and outputs as the tapes outside it do.
  for (Recording* tape : tapes) {
    SmallVector<Node*> edges;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Node* node = node_on(refs[i], tape->id());
      edges.push_back(sums_broadcasts ? before_expansion(node) : node);
      Access::set_tape_ref(*tensors[i], Shared<TapeRef>::share(older_than(refs[i], tape->id())));
    }
    Recorder recorder(*tape, name, span_of(edges));
    recorder.set_outputs(outputs);
    record(recorder);
    if (author == Author::user) KeptObjectObserver::offer(name, tape->newest()->kept_objects);
  }
} catch (const std::bad_alloc&) {
  throw_out_of_memory(name);
}

const char* lasting_name(std::string_view name) try {
  // Names are usually literals, so their addresses find them again without the lock.
  constinit thread_local std::array<const char*, 61> recent = {};
  const char*& cached = recent[reinterpret_cast<std::uintptr_t>(name.data()) % recent.size()];
  if (cached != nullptr && name == cached) return cached;

  auto& mutex = once([] { return Mutex(); });
  auto& names = once([] { return std::set<std::string, std::less<>>(); });
  const std::lock_guard lock(mutex);
  const auto known = names.find(name);
  return cached = (known != names.end() ? known : names.emplace(name).first)->c_str();
} catch (const std::bad_alloc&) {
  throw_out_of_memory(name);
}

}  // namespace detail
}  // namespace leangrad
