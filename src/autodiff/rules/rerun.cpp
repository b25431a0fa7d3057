#include "autodiff/rules/rerun.hpp"

#include <algorithm>
#include <memory>

#include "core/fail.hpp"
#include "kernel/record/step_recorder.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/autodiff/tape.hpp"

namespace leangrad::detail {
namespace {

using Tensors = std::vector<Tensor>;

// It takes the inputs, and then the cotangents of the outputs that are `seeded`.
Opaque reverse_of(const Opaque& function, const std::vector<bool>& needed,
                  const std::vector<bool>& seeded) {
  return [=](const Tensors& given) {
    Tape tape;
    auto next = given.begin() + std::ssize(needed);
    Tensors inputs(given.begin(), next);
    Tensors sources;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (needed[i]) inputs[i] = sources.emplace_back(tape.watch(inputs[i]));
    }
    Tensors cotangents;
    cotangents.reserve(seeded.size());
    for (const bool has_one : seeded) cotangents.push_back(has_one ? *next++ : Tensor());
    return tape.gradient(function(inputs), sources, std::move(cotangents));
  };
}

struct RerunRule {
  const char* name;
  const Opaque& function;
  const Runner& run;

  struct Memo {
    Opaque function;
    Runner run;
    std::vector<Saved> inputs;
    std::vector<bool> needed;
  };

  Tensors forward(const Tensors& inputs) const { return run(name, inputs, function); }

  auto pullback(Capture& capture, const Tensors& inputs, const Tensors& /*outputs*/) const {
    Memo memo{function, run, {}, {}};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      memo.inputs.push_back(capture.save(inputs[i]));
      memo.needed.push_back(capture.needs(i));
    }
    return [name = name, memo = capture.keep(std::move(memo))](const Tensors& dy,
                                                               Gradients& gradients) {
      Tensors given;
      std::vector<bool> seeded;
      for (const Saved input : memo->inputs) given.push_back(*input);
      for (const Tensor& each : dy) {
        seeded.push_back(each.defined());
        if (each.defined()) given.push_back(each);
      }
      Tensors found =
          call_through(name, given, reverse_of(memo->function, memo->needed, seeded), memo->run);
      for (std::size_t i = 0, next = 0; i < memo->needed.size(); ++i) {
        if (memo->needed[i]) gradients.add(i, std::move(found[next++]));
      }
    };
  }
};

}  // namespace

Tensors call_through(const char* name, const Tensors& inputs, const Opaque& function,
                     const Runner& run) {
  return apply_builtin(RerunRule{name, function, run}, inputs);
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
