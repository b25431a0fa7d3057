#include "autodiff/rules/rerun.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "kernel/record/step_recorder.hpp"
#include "leangrad/autodiff/imminent_backward.hpp"

namespace leangrad::detail {
namespace {

struct DelegatedCall {
  const char* name;
  Opaque function;
  Runner run;

  Tensors forward(const Tensors& inputs) const { return run(name, inputs, function); }
  DelegatedCall kept(const Tensors& /*inputs*/, const Tensors& /*outputs*/) const { return *this; }
  static std::size_t owned_bytes() { return 0; }

  Tensors backward(const Reverse& reverse, const Tensors& given) const {
    return call_through(name, given, std::bind_front(reverse, function), run);
  }
};

}  // namespace

Tensors watch_needed(Tape& tape, const std::vector<bool>& needed, Tensors& inputs) {
  Tensors sources;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) inputs[i] = sources.emplace_back(tape.watch(inputs[i]));
  }
  return sources;
}

Tensors pull_back(const Opaque& function, const std::vector<bool>& needed, Tensors inputs,
                  Tensors cotangents, Tensors totals) {
  fence();
  const ImminentBackward imminent;
  Tape tape;
  const Tensors sources = watch_needed(tape, needed, inputs);
  Tensors outputs = function(inputs);

  // As seeds of their own sources, the totals grow in place.
  totals.resize(needed.size());
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    outputs.push_back(inputs[i]);
    cotangents.push_back(std::move(totals[i]));
  }
  Tensors gradients = tape.gradient(outputs, sources, std::move(cotangents));
  for (std::size_t i = 0, next = 0; i < needed.size(); ++i) {
    if (needed[i]) totals[i] = std::move(gradients[next++]);
  }
  return totals;
}

Tensors Reverse::operator()(const Opaque& function, const Tensors& given) const {
  const auto end_of_inputs = given.begin() + std::ssize(needed);
  auto next = end_of_inputs;
  Tensors cotangents;
  for (const bool has_one : seeded) cotangents.push_back(has_one ? *next++ : Tensor());
  Tensors gradients =
      pull_back(function, needed, {given.begin(), end_of_inputs}, std::move(cotangents));
  std::erase_if(gradients, [](const Tensor& each) { return !each.defined(); });
  return gradients;
}

Tensors call_through(const char* name, const Tensors& inputs, const Opaque& function,
                     const Runner& run) {
  return apply_rerun(DelegatedCall{name, function, run}, inputs);
}

bool is_recorded(std::span<const Tensor> tensors) noexcept {
  return StepRecorder::current() != nullptr && std::ranges::any_of(tensors, is_symbolic);
}

Tensors call_opaque(const char* name, const Tensors& inputs, const Opaque& function) {
  return is_recorded(inputs) ? StepRecorder::current()->record(name, inputs, function)
                             : function(inputs);
}

Tensors call_rerunnable(const char* name, const Tensors& inputs, const Opaque& function) {
  return is_recorded(inputs) ? call_through(name, inputs, function, call_opaque) : function(inputs);
}

void note_kept_bytes(const void* object, std::size_t size) {
  if (StepRecorder* recorder = StepRecorder::current())
    recorder->keep({static_cast<const std::byte*>(object), size});
}

void throw_not_copyable(const char* name) {
  fail<TypeError>(name, "a compiled function keeps a copy of it, but it cannot be copied");
}

}  // namespace leangrad::detail
