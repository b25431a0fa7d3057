#include "autodiff/rules/views.hpp"

#include <algorithm>
#include <new>

#include "autodiff/tape/recording.hpp"
#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "kernel/evaluate.hpp"

namespace leangrad::detail {
namespace {

const View& view(const Tensor& x) { return *Access::view(x); }

Shape permuted(const Shape& shape, const Axes& order) {
  Shape result;
  for (const std::int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

Shape without_axis(Shape shape, int axis) {
  shape.erase(axis);
  return shape;
}

struct Expand {
  static constexpr const char* name = expand_name.data();
  const Shape& shape;

  Tensor forward(const Tensor& x) const { return broadcast_view(view(x), shape); }
  static auto pullback(Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) {
    return ProjectTo(x);
  }
};

struct Reshape {
  const char* name;
  const Shape& shape;

  struct Undo {
    void operator()(const Tensor& dy, Gradients& gradients) const {
      gradients.add(0, reshape_to("reshape", dy, gradients.projector(0).shape()));
    }
  };

  Tensor forward(const Tensor& x) const {
    if (auto strides = reshaped_strides(view(x), shape)) {
      return make_view(view(x), shape, std::move(*strides));
    }
    return make_view(view(materialise(name, view(x))), shape, contiguous_strides(shape));
  }
  static Undo pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) {
    return {};
  }
};

struct Permute {
  const char* name;
  const Axes& order;

  struct Undo {
    PackedShape order;
    Tensor operator()(const Tensor& dy) const {
      return permute_axes("permute", dy, inverse_of(order.unpack()));
    }
  };

  Tensor forward(const Tensor& x) const {
    return make_view(view(x), permuted(x.shape(), order), permuted(x.strides(), order));
  }
  Undo pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return {PackedShape(order)};
  }
};

struct Slice {
  const char* name;
  SlicePosition at;
  std::int64_t count;

  struct Undo {
    SlicePosition at;
    bool flips;
    void operator()(const Tensor& dy, Gradients& gradients) const {
      if (flips) return gradients.add(0, slice_at("flip", dy, at, dy.size(at.axis)));
      gradients.add_slice(0, at, dy);
    }
  };

  Tensor forward(const Tensor& x) const {
    return slice_view(view(x), static_cast<int>(at.axis), at.begin, count, at.step);
  }
  Undo pullback(Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) const {
    return {at, count == x.size(at.axis)};
  }
};

struct Select {
  static constexpr auto name = "select";
  int axis;
  std::int64_t index;

  struct Undo {
    int axis;
    std::int64_t index;
    Tensor with_unit_axis(const Tensor& dy) const {
      return reshape_to("reshape", dy, with_axis(name, dy.shape(), axis, 1));
    }
    void operator()(const Tensor& dy, Gradients& gradients) const {
      gradients.add_slice(0, {axis, index}, with_unit_axis(dy));
    }
  };

  Tensor forward(const Tensor& x) const {
    return make_view(view(x), without_axis(x.shape(), axis), without_axis(x.strides(), axis),
                     index * x.strides()[axis]);
  }
  Undo pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return {axis, index};
  }
};

// The closure of an entry, if that belongs to this rule.
template <class Rule>
const typename Rule::Undo* undo_of(Entry& entry) {
  using Undo = typename Rule::Undo;
  return entry.invoke == invoke_closure<Undo, Tensor>
             ? std::launder(reinterpret_cast<const Undo*>(entry.closure()))
             : nullptr;
}

// Moves a part from a node's output to its input, if it is a view that a Part can see through.
bool restate_for_input(const Node& node, Part& part, Tensor& gradient) {
  Entry& entry = *node.entry;
  if (undo_of<Reshape>(entry) != nullptr) return true;
  if (part.shape != node.type.shape()) return false;

  if (const auto* permute = undo_of<Permute>(entry)) {
    const Axes order = permute->order.unpack();
    gradient = (*permute)(gradient);
    for (Part::Slice& slice : part.slices) slice.position.axis = order[slice.position.axis];
  } else if (const auto* select = undo_of<Select>(entry)) {
    gradient = select->with_unit_axis(gradient);
    for (Part::Slice& slice : part.slices) {
      slice.position.axis += slice.position.axis >= select->axis ? 1 : 0;
    }
    part.slices.insert(part.slices.begin(), {{select->axis, select->index}, 1});
  } else if (const auto* slice = undo_of<Slice>(entry)) {
    part.slices.insert(part.slices.begin(), {slice->at, part.shape[slice->at.axis]});
  } else {
    return false;
  }
  part.shape = entry.edges()[0]->type.shape();
  return true;
}

// The references that a chain had before it was expanded from `shape`, or null.
Shared<TapeRef> refs_before_expansion(const TapeRef& ref, const Shape& shape) {
  Recording& tape = recording_of("expand", ref);
  Node* node = before_expansion(ref.node);
  if (node == ref.node || node->type.shape() != shape) return {};
  const TapeRef* outer = first_live(ref.older.get());
  Shared<TapeRef> older =
      outer != nullptr ? refs_before_expansion(*outer, shape) : Shared<TapeRef>();
  return outer != nullptr && older.get() == nullptr ? Shared<TapeRef>()
                                                    : tape.ref_to(*node, std::move(older));
}

}  // namespace

Tensor expand_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : apply_builtin(Expand{shape}, x);
}

Tensor unexpanded(const View& view, const TapeRef* ref) {
  if (view.contiguous || (ref = first_live(ref)) == nullptr) return {};
  recording_of("expand", *ref);
  Shape shape = before_expansion(ref->node)->type.shape();
  Shared<TapeRef> refs = refs_before_expansion(*ref, shape);
  if (refs.get() == nullptr) return {};

  Tensor base = make_view(
      view, shape, axes_between(view.strides, view.shape.rank() - shape.rank(), view.shape.rank()));
  Access::set_tape_ref(base, std::move(refs));
  while (shape.rank() < view.shape.rank()) shape.insert(0, 1);
  return reshape_to("expand", base, shape);
}

Tensor reshape_to(const char* name, const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (const Tensor base = unexpanded(x);
      base.defined() && base.shape() == distinct_shape(view(x))) {
    if (const auto strides = reshaped_strides(view(x), shape)) {
      const Shape distinct = distinct_shape(view(make_view(view(x), shape, *strides)));
      return expand_to(reshape_to(name, base, distinct), shape);
    }
  }
  return apply_builtin(Reshape{name, shape}, x);
}

Tensor permute_axes(const char* name, const Tensor& x, const Axes& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  if (const Tensor base = unexpanded(x); base.defined()) {
    return expand_to(permute_axes(name, base, order), permuted(x.shape(), order));
  }
  return apply_builtin(Permute{name, order}, x);
}

Tensor move_axis(const char* name, const Tensor& x, int from, int to) {
  if (from == to) return x;
  Axes order;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(to, from);
  return permute_axes(name, x, order);
}

Tensor swap_axes(const char* name, const Tensor& x, int a, int b) {
  Axes order;
  for (int axis = 0; axis < x.dim(); ++axis) order.push_back(axis);
  std::swap(order[a], order[b]);
  return permute_axes(name, x, order);
}

Tensor slice_at(const char* name, const Tensor& x, const SlicePosition& position,
                std::int64_t count) {
  if (count == x.shape()[position.axis] && position.step > 0) return x;
  if (const Tensor base = unexpanded(x); base.defined()) {
    Shape shape = x.shape();
    shape[position.axis] = count;
    return expand_to(base.size(position.axis) == 1 ? base : slice_at(name, base, position, count),
                     shape);
  }
  return apply_builtin(Slice{name, position, count}, x);
}

Tensor select_at(const Tensor& x, int axis, std::int64_t index) {
  if (const Tensor base = unexpanded(x); base.defined()) {
    return expand_to(select_at(base, axis, base.size(axis) == 1 ? 0 : index),
                     without_axis(x.shape(), axis));
  }
  return apply_builtin(Select{axis, index}, x);
}

Tensor Part::of(const Tensor& whole) const {
  Tensor part = reshape_to("reshape", whole, shape);
  for (const auto& [position, count] : slices) part = slice_at("slice", part, position, count);
  return part;
}

void look_through_views(Node*& node, Part& part, Tensor& gradient) {
  constexpr int most_views = 8;  // A long chain is shared, so it is cheaper to fill it once.
  for (int i = 0;
       i < most_views && !node->cotangent.defined() && restate_for_input(*node, part, gradient);
       ++i) {
    node = node->entry->edges()[0];
  }
}

}  // namespace leangrad::detail
