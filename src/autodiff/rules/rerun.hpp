// The rule that saves only a function's inputs, and runs it again on a tape of its own to
// differentiate it. That backward pass is a function too, so every order follows.
#pragma once

#include "leangrad/autodiff/opaque.hpp"
#include "leangrad/autodiff/tape.hpp"

namespace leangrad::detail {

using Tensors = std::vector<Tensor>;

/// While one exists, a function is running whose derivatives may be taken in a second run. So what
/// it gives must not depend on whether its inputs are tracked.
class FirstRunScope {
 public:
  FirstRunScope() { ++depth_; }
  ~FirstRunScope() { --depth_; }
  FirstRunScope(const FirstRunScope&) = delete;
  FirstRunScope& operator=(const FirstRunScope&) = delete;

  static bool is_open() { return depth_ > 0; }

 private:
  static inline constinit thread_local int depth_ = 0;
};

/// Puts the `needed` inputs on the tape, and returns those.
Tensors watch_needed(Tape& tape, const std::vector<bool>& needed, Tensors& inputs);

/// One backward pass through `function`. It gives the gradient of each `needed` input, added to its
/// entry in `totals`, which may be undefined or missing.
Tensors pull_back(const Opaque& function, const std::vector<bool>& needed, Tensors inputs,
                  Tensors cotangents, Tensors totals = {});

/// The same as a function of one list: the inputs, and then the cotangents of the outputs that are
/// `seeded`. It gives only the needed gradients.
struct Reverse {
  std::vector<bool> needed, seeded;

  Tensors operator()(const Opaque& function, const Tensors& given) const;
};

/// A `Call` has a rule's `name` and `forward`. Its `kept(inputs, outputs)` gives what the tape
/// keeps, which has `owned_bytes()`, and `backward(reverse, given)` to run the Reverse in its way.
template <class Call>
struct RerunRule : Call {
  auto pullback(Capture& capture, const Tensors& inputs, const Tensors& outputs) const {
    struct Memo {
      decltype(std::declval<Call>().kept({}, {})) call;
      std::vector<Saved> inputs = {};
      std::vector<bool> needed = {};
    } memo{this->kept(inputs, outputs)};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      memo.inputs.push_back(capture.save(inputs[i]));
      memo.needed.push_back(capture.needs(i));
    }
    const std::size_t owned = memo.call.owned_bytes() + heap_bytes_of(memo.inputs);
    return [memo = capture.keep(std::move(memo), owned)](const Tensors& dy, Gradients& gradients) {
      Tensors given;
      Reverse reverse{memo->needed, {}};
      for (const Saved input : memo->inputs) given.push_back(*input);
      for (const Tensor& each : dy) {
        reverse.seeded.push_back(each.defined());
        if (each.defined()) given.push_back(each);
      }
      Tensors found = memo->call.backward(reverse, given);
      for (std::size_t i = 0, next = 0; i < memo->needed.size(); ++i) {
        if (memo->needed[i]) gradients.add(i, std::move(found[next++]));
      }
    };
  }
};

template <class Call>
Tensors apply_rerun(Call call, const Tensors& inputs) {
  return apply_builtin(RerunRule<Call>{std::move(call)}, inputs);
}

/// Gives the results of a function on untracked tensors, or something that is linear in them.
using Runner =
    std::function<Tensors(const char* name, const Tensors& inputs, const Opaque& function)>;

/// Calls a function that something else must run, such as a plan or a group of processes.
Tensors call_through(const char* name, const Tensors& inputs, const Opaque& function,
                     const Runner& run);

}  // namespace leangrad::detail
