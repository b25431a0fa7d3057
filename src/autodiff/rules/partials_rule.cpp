#include "autodiff/rules/partials_rule.hpp"

#include <memory>

#include "autodiff/rules/pointwise.hpp"
#include "autodiff/rules/rerun.hpp"
#include "autodiff/tape/recording.hpp"

namespace leangrad::detail {
namespace {

// The closure is one saved partial, or null, for each input.
void scale_partials(const void* closure, std::span<Tensor> cotangents, Gradients& gradients) {
  const std::span partials(static_cast<const Tensor* const*>(closure), gradients.size());
  for (std::size_t i = 0; i < partials.size(); ++i) {
    if (partials[i] == nullptr) continue;
    gradients.add(
        i, gradients.projector(i)(pointwise(program_of(fn::mul0), *partials[i], cotangents[0])));
  }
}

}  // namespace

Tensor with_partials(const char* name, const std::vector<Tensor>& inputs,
                     const Linearise& linearise) {
  Recording* tape = nullptr;
  for (const Tensor& input : inputs) {
    const TapeRef* ref = first_live(Access::tape_ref(input));
    if (ref != nullptr && (tape == nullptr || ref->tape_id > tape->id())) {
      tape = &recording_of(name, *ref);
    }
  }
  if (tape == nullptr) return linearise(inputs, std::vector<bool>(inputs.size())).value;

  std::vector<Tensor> outer;
  std::vector<Node*> edges;
  for (const Tensor& input : inputs) {
    edges.push_back(node_on(Access::tape_ref(input), tape->id()));
    outer.push_back(
        Access::share(Access::view(input), older_than(Access::tape_ref(input), tape->id())));
  }
  auto [value, partials] = linearise(outer, std::vector<bool>(edges.begin(), edges.end()));

  Recorder recorder(*tape, name, edges);
  std::vector<const Tensor*> saved(inputs.size());
  for (std::size_t i = 0; i < saved.size(); ++i) {
    if (edges[i] != nullptr) saved[i] = &recorder.hold(std::move(partials[i]), Packing::allowed);
  }
  recorder.set_outputs({&value, 1});
  void* room = recorder.commit(scale_partials, std::span(saved).size_bytes());
  std::uninitialized_copy(saved.begin(), saved.end(), static_cast<const Tensor**>(room));
  return value;
}

Tensor with_gradient_only(const char* name, const std::vector<Tensor>& inputs,
                          const std::function<Tensor(const std::vector<Tensor>&)>& f) {
  const auto linearise = [&](std::vector<Tensor> watched, const std::vector<bool>& needed) {
    Tape tape;
    const Tensors sources = watch_needed(tape, needed, watched);
    Linearised result{f(watched), std::vector<Tensor>(watched.size())};
    std::vector<Tensor> gradients = tape.gradient(result.value, sources);
    for (std::size_t i = 0, next = 0; i < watched.size(); ++i) {
      if (needed[i]) result.partials[i] = std::move(gradients[next++]);
    }
    // Its reference into the finished tape would hide it from the tape that is to record it.
    const TapeRef* outer = first_live(Access::tape_ref(result.value));
    result.value = Access::share(Access::view(result.value), outer);
    return result;
  };
  return with_partials(name, inputs, linearise);
}

}  // namespace leangrad::detail
