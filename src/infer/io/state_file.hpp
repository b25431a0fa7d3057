// The state of SVI as a safetensors file. docs/inference.md gives its format.
#pragma once

#include "infer/model/param_store.hpp"
#include "leangrad/optim/optimizer.hpp"

namespace leangrad::detail {

struct SavedState {
  Params params;
  std::int64_t steps;
  Generator generator;
};

void save_state(const std::string& path, const UpdateRule& rule, const SavedState& state);
SavedState load_state(const std::string& path, const UpdateRule& rule);

}  // namespace leangrad::detail
