// Cutting and joining. Each is the transpose of the other, so each is the other's pullback.
#include "leangrad/ops/chunk.hpp"

#include <algorithm>
#include <utility>

#include "autodiff/linear.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/storage.hpp"
#include "kernel/launch.hpp"
#include "leangrad/autodiff/apply.hpp"

namespace leangrad {

using namespace detail;

namespace {

// A broadcast axis can be longer than memory could hold a list of its pieces.
constexpr std::int64_t most_pieces = std::int64_t{1} << 26;

using Offsets = std::vector<std::int64_t>;

// Writes pieces at `begins` along an axis, and zeros between them.
struct Join {
  const char* name;
  const Shape& shape;
  DType dtype;
  int axis;
  const Offsets& begins;

  Tensor forward(const std::vector<Tensor>& pieces) const {
    Tensor whole = allocate(name, shape, dtype);
    std::int64_t written = 0;
    const auto write = [&](const Argument& from, std::int64_t count) {
      if (count == 0) return;
      copy_into(name, from, *Access::view(slice_view(*Access::view(whole), axis, written, count)));
      written += count;
    };
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      write(Argument::of(0), begins[i] - written);
      write(Argument::of(pieces[i]), pieces[i].shape()[axis]);
    }
    write(Argument::of(0), shape[axis] - written);
    return whole;
  }

  // The tape knows the size of each piece that needs a gradient, so offsets are kept only if there
  // are gaps between those.
  auto pullback(Capture& capture, const std::vector<Tensor>& pieces,
                const Tensor& /*whole*/) const {
    bool has_gaps = false;
    std::int64_t end = 0;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      if (!capture.needs(i)) continue;
      has_gaps = has_gaps || begins[i] != end;
      end += pieces[i].shape()[axis];
    }
    return [axis = axis, offsets = has_gaps ? capture.keep(begins) : Kept<Offsets>()](
               const Tensor& dy, Gradients& gradients) {
      std::int64_t begin = 0;
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        if (!gradients.needs(i)) continue;
        const ProjectTo& project = gradients.projector(i);
        const std::int64_t count = project.shape()[axis];
        gradients.add(
            i, project(slice_at("slice", dy, {axis, offsets ? (*offsets)[i] : begin}, count)));
        begin += count;
      }
    };
  }
};

// Puts the cotangents of the pieces back together. An undefined one is zero.
struct Unchunk {
  ProjectTo project;
  Template like;
  int axis;
  std::int64_t stride;
  Kept<Offsets> uneven_begins;  // Empty if piece i begins at i * stride.

  void operator()(const std::vector<Tensor>& cotangents, Gradients& gradients) const {
    std::vector<Tensor> pieces;
    Offsets begins;
    std::int64_t covered = 0;
    for (std::size_t i = 0; i < cotangents.size(); ++i) {
      if (!cotangents[i].defined()) continue;
      pieces.push_back(cotangents[i]);
      begins.push_back(uneven_begins ? (*uneven_begins)[i] : static_cast<std::int64_t>(i) * stride);
      covered += cotangents[i].shape()[axis];
    }

    const Shape shape = project.shape();
    if (covered == 0) return gradients.add(0, like.zeros(shape));
    if (covered > shape[axis] / 2) {
      return gradients.add(
          0, leangrad::apply(Join{"unchunk", shape, like.dtype(), axis, begins}, pieces));
    }
    for (std::size_t i = 0; i < pieces.size(); ++i)
      gradients.add_slice(0, {axis, begins[i]}, pieces[i]);
  }
};

struct Chunk {
  const char* name;
  int axis;
  const Offsets& begins;

  std::vector<Tensor> forward(const Tensor& x) const {
    std::vector<Tensor> pieces;
    pieces.reserve(begins.size());
    for (std::size_t i = 0; i < begins.size(); ++i) {
      const std::int64_t end = i + 1 < begins.size() ? begins[i + 1] : x.shape()[axis];
      pieces.push_back(slice_view(*Access::view(x), axis, begins[i], end - begins[i]));
    }
    return pieces;
  }

  Unchunk pullback(Capture& capture, const Tensor& x, const std::vector<Tensor>& /*pieces*/) const {
    const std::int64_t stride = begins.size() > 1 ? begins[1] : 0;
    const auto is_uneven = [&](std::int64_t a, std::int64_t b) { return b - a != stride; };
    const bool even = std::ranges::adjacent_find(begins, is_uneven) == begins.end();
    return {ProjectTo(x), Template(x), axis, stride, even ? Kept<Offsets>() : capture.keep(begins)};
  }
};

// One axis of a tensor, about to be cut.
class Cut {
 public:
  Cut(const char* name, const Tensor& x, std::int64_t axis)
      : name_(name),
        x_(x),
        axis_(checked_axis(name, axis, view_of(name, x).shape.rank())),
        length_(x.shape()[axis_]) {}

  std::vector<Tensor> into_at_most(std::int64_t count) const {
    require_positive("count", count);
    return length_ == 0 ? evenly(count, 0) : every(divide_up(length_, count));
  }

  std::vector<Tensor> every(std::int64_t size) const {
    require_positive("size", size);
    return evenly(std::max<std::int64_t>(divide_up(length_, size), 1), size);
  }

  std::vector<Tensor> into_sizes(const Offsets& sizes) const {
    Offsets begins;
    std::int64_t end = 0;
    for (const std::int64_t size : sizes) {
      if (size < 0) fail<ShapeError>(name_, "sizes must not be negative, got ", size);
      if (size > length_ - end)
        fail<ShapeError>(name_, "the sizes must add up to ", length_, ", got more");
      begins.push_back(std::exchange(end, end + size));
    }
    if (end != length_)
      fail<ShapeError>(name_, "the sizes must add up to ", length_, ", got ", end);
    return at(begins);
  }

 private:
  void require_positive(const char* what, std::int64_t value) const {
    if (value < 1) fail<ShapeError>(name_, "the ", what, " must be at least 1, got ", value);
  }

  std::vector<Tensor> evenly(std::int64_t count, std::int64_t size) const {
    if (count > most_pieces)
      fail<ShapeError>(name_, "there can be at most ", most_pieces, " pieces, got ", count);
    Offsets begins;
    for (std::int64_t i = 0; i < count; ++i) begins.push_back(i * size);
    return at(begins);
  }

  std::vector<Tensor> at(const Offsets& begins) const {
    return leangrad::apply(Chunk{name_, axis_, begins}, x_);
  }

  const char* name_;
  const Tensor& x_;
  int axis_;
  std::int64_t length_;
};

Tensor concatenate(const char* name, const std::vector<Tensor>& tensors, std::int64_t axis) {
  if (tensors.empty()) fail<ShapeError>(name, "it needs at least one tensor, got none");
  Shape shape = view_of(name, tensors[0]).shape;
  const int along = checked_axis(name, axis, shape.rank());
  DType dtype = boolean;
  Offsets begins;
  std::int64_t end = 0;
  for (const Tensor& tensor : tensors) {
    if (view_of(name, tensor).shape.rank() == shape.rank()) shape[along] = tensor.shape()[along];
    if (tensor.shape() != shape) {
      fail<ShapeError>(name, "shapes may differ only along axis ", along, ", got ",
                       tensors[0].shape(), " and, for tensor ", begins.size(), ", ",
                       tensor.shape());
    }
    begins.push_back(std::exchange(end, std::min(end + shape[along], max_numel + 1)));
    dtype = std::max(dtype, tensor.dtype());
  }
  shape[along] = end;
  return leangrad::apply(Join{name, shape, dtype, along, begins}, tensors);
}

}  // namespace

std::vector<Tensor> detail::chunk_by_count(const Tensor& x, std::int64_t count, std::int64_t axis) {
  return Cut("chunk", x, axis).into_at_most(count);
}

std::vector<Tensor> chunk(const Tensor& x, ChunkSize size, std::int64_t axis) {
  return Cut("chunk", x, axis).every(size.size);
}

std::vector<Tensor> detail::chunk_by_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                           std::int64_t axis) {
  return Cut("chunk", x, axis).into_sizes(sizes);
}

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis) {
  return concatenate("cat", tensors, axis);
}

}  // namespace leangrad
