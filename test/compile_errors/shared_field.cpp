// Expected: a tree holds its tensors by value
#include <memory>

#include <leangrad/core/tree.hpp>

struct Tied {
  std::shared_ptr<leangrad::Tensor> w;
  LEANGRAD_FIELDS(w);
};

auto leaves(const Tied& tied) { return leangrad::tree_leaves(tied); }
