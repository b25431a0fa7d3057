#include "autodiff/rules/partials_rule.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "autodiff/rules/pointwise.hpp"
#include "autodiff/rules/rerun.hpp"
#include "autodiff/tape/recording.hpp"
#include "autodiff/tape/sweep.hpp"

namespace leangrad::detail {
namespace {

// The closure is one saved partial, or null, for each input. A pullback that fails runs again, so
// only the last product may overwrite its partial, and that is the largest.
void scale_partials(const void* closure, std::span<Tensor> cotangents, Gradients& gradients) {
  const std::span partials(static_cast<Tensor* const*>(closure), gradients.size());
  const auto largest = std::ranges::max_element(partials, {}, [](const Tensor* partial) {
    return partial != nullptr ? partial->numel() : -1;
  });
  if (*largest == nullptr) return;
  const Tensor& dy = cotangents[0];
  const auto add = [&](std::size_t input, const Operand& partial) {
    gradients.add(input, gradients.projector(input)(pointwise(program_of(fn::mul0), partial, dy)));
  };
  const auto last = static_cast<std::size_t>(largest - partials.begin());
  for (std::size_t i = 0; i < partials.size(); ++i) {
    if (partials[i] != nullptr && i != last) add(i, *partials[i]);
  }
  Tensor& partial = **largest;
  const bool is_spent = static_cast<Sweep&>(gradients).is_last_use() && !partial.requires_grad() &&
                        !dy.requires_grad() && partial.dtype() == dy.dtype() &&
                        gradients.projector(last).matches(partial);
  add(last, is_spent ? Operand(std::move(partial)) : Operand(partial));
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
  std::vector<Tensor*> saved(inputs.size());
  for (std::size_t i = 0; i < saved.size(); ++i) {
    if (edges[i] != nullptr && partials[i].defined())
      saved[i] = &recorder.hold(std::move(partials[i]), Packing::allowed);
  }
  recorder.set_outputs({&value, 1});
  void* room = recorder.commit(scale_partials, std::span(saved).size_bytes());
  std::uninitialized_copy(saved.begin(), saved.end(), static_cast<Tensor**>(room));
  return value;
}

Linearised linearised(const Loss& f, std::vector<Tensor> inputs, const std::vector<bool>& needed) {
  Tape tape;
  const Tensors sources = watch_needed(tape, needed, inputs);
  Linearised result{f(inputs), std::vector<Tensor>(inputs.size())};
  if (sources.empty() || !is_floating_point(result.value.dtype())) return result;
  std::vector<Tensor> gradients = tape.gradient(result.value, sources);
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (needed[i]) result.partials[i] = std::move(gradients[next++]);
  }
  // Its reference into the finished tape would hide it from the tape that is to record it.
  const TapeRef* outer = first_live(Access::tape_ref(result.value));
  result.value = Access::share(Access::view(result.value), outer);
  return result;
}

Tensor with_gradient_only(const char* name, const std::vector<Tensor>& inputs, const Loss& f) {
  return with_partials(name, inputs, std::bind_front(linearised, std::cref(f)));
}

}  // namespace leangrad::detail
