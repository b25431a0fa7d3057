// A function that something else must run, such as a plan or a group of processes. Its pullback is
// another such function, which runs it again on a tape of its own, so every order follows.
#pragma once

#include "leangrad/autodiff/apply.hpp"

namespace leangrad::detail {

/// Gives the results of a function on untracked tensors, or something that is linear in them.
using Runner = std::function<std::vector<Tensor>(
    const char* name, const std::vector<Tensor>& inputs, const Opaque& function)>;

std::vector<Tensor> call_through(const char* name, const std::vector<Tensor>& inputs,
                                 const Opaque& function, const Runner& run);

}  // namespace leangrad::detail
