#include "leangrad/core/tree.hpp"

#include <algorithm>
#include <string>

#include "core/fail.hpp"

namespace leangrad::detail {
namespace {

// As in C++: `layers[1].w`. A member that has no name is given by its position.
std::string spelled(const Path& path) {
  if (path.parent == nullptr) return "";
  std::string text = spelled(*path.parent);
  if (path.names == nullptr) return text + '[' + std::to_string(path.index) + ']';
  if (!text.empty()) text += '.';
  std::string_view names = path.names;
  if (names.empty()) return text + "(member " + std::to_string(path.index) + ')';
  for (std::size_t i = 0; i < path.index; ++i) names.remove_prefix(names.find(',') + 1);
  names.remove_prefix(names.find_first_not_of(' '));
  return text += names.substr(0, names.find_first_of(", "));
}

std::string place_of(const Path& path) {
  return path.parent != nullptr ? '`' + spelled(path) + '`' : "it";
}

// A replay leaves undefined tensors out, so for it they are part of the structure.
class Outliner : public TreeVisitor {
 public:
  Outliner(const char* operation, Reach reach) : operation_(operation), reach_(reach) {}

  void leaf(Tensor& x, const Path& path) final {
    if (reach_ != Reach::listed) value(x.defined() ? 1 : 0, path);
  }
  void opaque(const Path& path) final {
    fail<TypeError>(operation_, "it must see all of this struct, but ", place_of(path),
                    " holds something besides tensors, numbers, containers and listed fields");
  }

 protected:
  const char* operation_;

 private:
  Reach reach_;
};

struct OutlineWriter final : Outliner {
  using Outliner::Outliner;
  void value(std::int64_t bits, const Path& /*path*/) override { outline.push_back(bits); }

  Outline outline;
};

struct OutlineChecker final : Outliner {
  using Outliner::Outliner;
  void value(std::int64_t bits, const Path& path) override {
    if (expected.empty() || expected[0] != bits)
      fail<ShapeError>(operation_, requirement, ", but ", place_of(path), " differs");
    expected = expected.subspan(1);
  }
  void size(std::int64_t size, const Path& path) override {
    if (!expected.empty() && expected[0] != size) {
      fail<ShapeError>(operation_, requirement, ", but ", place_of(path), " has size ", size,
                       " and not ", expected[0]);
    }
    value(size, path);
  }

  const char* requirement = nullptr;
  std::span<const std::int64_t> expected;
};

}  // namespace

void throw_not_a_member(const Path& path) {
  fail<TypeError>("LEANGRAD_FIELDS", "a field must be held by value, but ", place_of(path),
                  " is a reference or static");
}

std::vector<Tensor> leaves_of(const TreeRef& tree) try {
  std::vector<Tensor> leaves;
  for_each_leaf(tree, [&](const Tensor& x, const Path& /*path*/) { leaves.push_back(x); });
  return leaves;
} catch (const std::bad_alloc&) {
  throw_out_of_memory("leangrad");
}

void replace_leaves(const char* operation, const TreeRef& tree, std::span<const Tensor> leaves) {
  std::size_t count = 0;
  for_each_leaf(tree, [&](Tensor& x, const Path& /*path*/) {
    if (count < leaves.size()) x = leaves[count];
    ++count;
  });
  if (count > leaves.size() || std::ranges::any_of(leaves.subspan(count), &Tensor::defined))
    fail<ShapeError>(operation, "the tree has ", count, " tensors, got ", leaves.size());
}

std::vector<Tensor> variables_of(const TreeRef& tree) {
  std::vector<Tensor> variables;
  for_each_leaf(tree, [&](const Tensor& x, const Path& path) {
    if (!tree.skips(x, path)) variables.push_back(x);
  });
  return variables;
}

void replace_variables(const TreeRef& tree, std::span<const Tensor> variables) {
  for_each_leaf(tree, [&, next = variables.begin()](Tensor& x, const Path& path) mutable {
    if (!tree.skips(x, path)) x = *next++;
  });
}

Outline outline_of(const char* operation, const TreeRef& tree) {
  OutlineWriter writer(operation, tree.reach);
  tree.accept(writer);
  return std::move(writer.outline);
}

void require_outline(const char* operation, const char* requirement, const TreeRef& tree,
                     const Outline& outline) {
  OutlineChecker checker(operation, tree.reach);
  checker.requirement = requirement;
  checker.expected = outline;
  tree.accept(checker);
  if (!checker.expected.empty()) fail<ShapeError>(operation, requirement, ", but it has less");
}

std::vector<Tensor> leaves_matching(const char* operation, const char* requirement,
                                    const TreeRef& tree, const TreeRef& like) {
  require_outline(operation, requirement, tree, outline_of(operation, like));
  const std::vector<Tensor> leaves = leaves_of(tree);
  std::vector<Tensor> matching;
  for_each_leaf(like, [&, next = leaves.begin()](const Tensor& x, const Path& path) mutable {
    const Tensor& given = *next++;
    if (like.skips(x, path)) return;
    if (given.defined() && given.shape() != view_of(operation, x).shape) {
      fail<ShapeError>(operation, requirement, ", but ", place_of(path), " has shape ",
                       given.shape(), " and not ", x.shape());
    }
    matching.push_back(given);
  });
  return matching;
}

std::vector<std::size_t> take_leaves(const TreeRef& tree, std::vector<Tensor>* leaves,
                                     bool only_defined) {
  std::vector<std::size_t> absent;
  for_each_leaf(tree, [&, position = std::size_t{0}](Tensor& x, const Path& path) mutable {
    Tensor taken = std::move(x);
    if (tree.skips(taken, path) || (only_defined && !taken.defined())) {
      absent.push_back(position);
    } else if (leaves != nullptr) {
      leaves->push_back(std::move(taken));
    }
    ++position;
  });
  return absent;
}

void put_leaves(const TreeRef& tree, std::span<Tensor> leaves,
                std::span<const std::size_t> absent) {
  std::size_t placed = 0;
  std::size_t skipped = 0;
  for_each_leaf(tree, [&](Tensor& x, const Path& /*path*/) {
    if (skipped < absent.size() && absent[skipped] == placed + skipped) {
      ++skipped;
    } else {
      x = std::move(leaves[placed++]);
    }
  });
}

}  // namespace leangrad::detail
