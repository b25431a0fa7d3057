// Takes the arguments of vmap apart, and puts its result together.
#include "leangrad/transforms/vmap.hpp"

#include <algorithm>

#include "autodiff/rules/views.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "transforms/map_members.hpp"

namespace leangrad::detail {
namespace {

struct MappedInputs {
  std::vector<Tensor> tensors;
  std::vector<bool> mapped;
  std::vector<Generator*> generators;
  std::optional<std::int64_t> members;

  void add(Generator* generator, std::size_t& first) {
    first = static_cast<std::size_t>(std::ranges::find(generators, generator) - generators.begin());
    if (first == generators.size()) generators.push_back(generator);
  }

  void add(Tensor x, InAxes::Axis axis, std::size_t position) {
    if (axis) {
      const int rank = view_of("vmap", x).shape.rank();
      if (*axis < -rank || *axis >= rank) {
        fail<ShapeError>("vmap", "argument ", position, " must have the axis ", *axis,
                         " to map over, got shape ", x.shape(),
                         "; in_axes takes std::nullopt for one that is shared");
      }
      x = move_axis("vmap", x, checked_axis("vmap", *axis, rank), 0);
      if (members.value_or(x.size(0)) != x.size(0)) {
        fail<ShapeError>("vmap", "the mapped axes must have one size, got ", *members,
                         " and, in argument ", position, ", ", x.size(0));
      }
      members = x.size(0);
    }
    mapped.push_back(axis.has_value());
    tensors.push_back(std::move(x));
  }
};

MappedInputs inputs_of(const InAxes& axes, std::span<VmapArgument> arguments) {
  if (!axes.listed().empty() && axes.listed().size() != arguments.size()) {
    fail<ShapeError>("vmap", "in_axes must have an entry for each of the ", arguments.size(),
                     " arguments, got ", axes.listed().size());
  }
  MappedInputs inputs;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    auto& [tree, generator, first] = arguments[i];
    if (generator != nullptr) {
      inputs.add(generator, first);
    } else if (tree.tree != nullptr) {
      first = inputs.mapped.size();
      for_each_leaf(tree, [&, i](const Tensor& x, const Path& path) {
        inputs.add(x, x.defined() || !path.is_in_struct() ? axes.of(i) : std::nullopt, i);
      });
    } else if (!axes.listed().empty() && axes.of(i)) {
      fail<TypeError>("vmap", "only tensors can be mapped, but argument ", i,
                      " has none; its entry in in_axes must be std::nullopt");
    }
  }
  if (!inputs.members) fail<ShapeError>("vmap", "it needs a tensor to map over, got none");
  return inputs;
}

// All of a result that cannot be stacked.
struct Structure final : TreeVisitor {
  void leaf(Tensor& x, const Path& /*path*/) override { values.push_back(x.defined() ? 1 : 0); }
  void value(std::int64_t bits, const Path& /*path*/) override { values.push_back(bits); }
  void opaque(const Path& /*path*/) override { hides_something = true; }

  std::vector<std::int64_t> values;
  bool hides_something = false;
};

}  // namespace

void run_vmap(const VmapOptions& options, std::span<VmapArgument> arguments,
              const std::function<TreeRef(Frame&)>& member) {
  MappedInputs inputs = inputs_of(options.in_axes, arguments);
  TreeRef result;
  std::vector<std::int64_t> first_structure;
  std::vector<std::size_t> undefined;
  const auto leaves_of_member = [&](Frame& frame) {
    result = member(frame);
    Structure structure;
    result.accept(structure);
    if (frame.step == 0) first_structure = structure.values;
    if (structure.values != first_structure) {
      fail<ShapeError>("vmap",
                       "the members' results may differ only in their tensors, but this one has "
                       "another number or size");
    }
    if (frame.step > 0 && structure.hides_something) {
      fail<TypeError>("vmap",
                      "in a loop it must see all of the result, which holds something besides "
                      "tensors, numbers, containers and listed fields");
    }
    std::vector<Tensor> leaves;
    undefined = take_leaves(result, &leaves, true);
    for (const Tensor& leaf : leaves) checked_axis("vmap", options.out_axes, leaf.dim() + 1);
    return leaves;
  };

  std::vector<Tensor> stacked =
      map_members({leaves_of_member, std::move(inputs.tensors), std::move(inputs.mapped),
                   std::move(inputs.generators), *inputs.members});
  for (Tensor& x : stacked)
    x = move_axis("vmap", x, 0, checked_axis("vmap", options.out_axes, x.dim()));
  put_leaves(result, stacked, undefined);
}

}  // namespace leangrad::detail
