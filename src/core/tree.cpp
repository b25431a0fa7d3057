#include "leangrad/core/tree.hpp"

namespace leangrad::detail {
namespace {

template <class F>
void for_each_leaf(TreeRef tree, F f) {
  struct Visitor final : TreeVisitor {
    explicit Visitor(F& given) : f(given) {}
    void leaf(Tensor& x) override { f(x); }
    F& f;
  } visitor(f);
  tree.accept(visitor);
}

}  // namespace

std::vector<Tensor> leaves_of(TreeRef tree) try {
  std::vector<Tensor> leaves;
  for_each_leaf(tree, [&](const Tensor& x) { leaves.push_back(x); });
  return leaves;
} catch (const std::bad_alloc&) {
  throw_out_of_memory("leangrad");
}

std::vector<std::size_t> take_leaves(TreeRef tree, std::vector<Tensor>* leaves, bool only_defined) {
  std::vector<std::size_t> absent;
  for_each_leaf(tree, [&, position = std::size_t{0}](Tensor& x) mutable {
    Tensor taken = std::move(x);
    if (only_defined && !taken.defined()) {
      absent.push_back(position);
    } else if (leaves != nullptr) {
      leaves->push_back(std::move(taken));
    }
    ++position;
  });
  return absent;
}

void put_leaves(TreeRef tree, std::span<Tensor> leaves, std::span<const std::size_t> absent) {
  std::size_t placed = 0;
  std::size_t skipped = 0;
  for_each_leaf(tree, [&](Tensor& x) {
    if (skipped < absent.size() && absent[skipped] == placed + skipped) {
      ++skipped;
    } else {
      x = std::move(leaves[placed++]);
    }
  });
}

}  // namespace leangrad::detail
