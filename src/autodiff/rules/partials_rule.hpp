// A number computed from much data and a few parameters need keep only its gradient.
#pragma once

#include <functional>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// A value of rank 0, and its gradient for each input that needs one. An undefined one is zero.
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

using Loss = std::function<Tensor(const std::vector<Tensor>&)>;

/// The value of `f`, and its partials from a tape of its own, which is freed at once.
Linearised linearised(const Loss& f, std::vector<Tensor> inputs, const std::vector<bool>& needed);

/// with_partials() of that.
Tensor with_gradient_only(const char* name, const std::vector<Tensor>& inputs, const Loss& f);

}  // namespace leangrad::detail
