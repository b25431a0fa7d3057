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
  return places_[detail::checked_input("needs", input, places_.size())] != nullptr;
}

namespace detail {
namespace {

// The open tapes that track any of the places, oldest first.
SmallVector<Recording*, 4> tapes_of(const char* name, std::span<const Place* const> places) {
  SmallVector<Recording*, 4> tapes;
  for (const Place* place : places) {
    for (; place != nullptr; place = first_live(place->older.get())) {
      Recording* tape = &recording_of(name, *place);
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
    Access::set_place(output, {});
  }
  return differentiable;
}

}  // namespace

void Application::run(const char* name, std::span<const std::span<Tensor>> inputs,
                      bool sums_broadcasts, Author author) try {
  SmallVector<Tensor*> tensors;
  SmallVector<Shared<Place>> held;
  SmallVector<const Place*> places;
  for (const std::span<Tensor> group : inputs) {
    for (Tensor& input : group) {
      if (!input.defined()) throw_undefined(name);
      tensors.push_back(&input);
      held.push_back(Access::take_place(input));
      places.push_back(first_live(held.back().get()));
    }
  }
  const auto tapes = tapes_of(name, span_of(places));

  const ReadBarrier barrier;
  const std::span<Tensor> outputs = forward(Needs(span_of(places)));
  if (!check_outputs(name, outputs)) return;

  // Each tape's pullback sees the inputs and outputs as the tapes outside it do.
  for (Recording* tape : tapes) {
    SmallVector<Node*> edges;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Node* node = node_on(places[i], tape->id());
      edges.push_back(sums_broadcasts ? before_expansion(node) : node);
      Access::set_place(*tensors[i], Shared<Place>::share(older_than(places[i], tape->id())));
    }
    Recorder recorder(*tape, name, span_of(edges));
    recorder.set_outputs(outputs);
    record(recorder);
    if (author == Author::user) KeptObjects::offer(name, tape->newest()->keepsakes);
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
