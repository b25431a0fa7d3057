// A number computed from much data and a few parameters need keep only its gradient.
#pragma once

#include <functional>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// A value of rank 0, and its gradient for each input that needs one.
struct Linearised {
  Tensor value;
  std::vector<Tensor> partials;
};

using Linearise =
    std::function<Linearised(const std::vector<Tensor>& inputs, const std::vector<bool>& needed)>;

/// Records `linearise(inputs).value` on the newest tape as one entry that saves the partials. Older
/// tapes record `linearise` itself, so every order follows. An input may be undefined.
Tensor with_partials(const char* name, const std::vector<Tensor>& inputs,
                     const Linearise& linearise);

/// The same with the partials of `f` from a tape of its own, which is freed at once.
Tensor with_gradient_only(const char* name, const std::vector<Tensor>& inputs,
                          const std::function<Tensor(const std::vector<Tensor>&)>& f);

}  // namespace leangrad::detail
