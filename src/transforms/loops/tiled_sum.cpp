#include "transforms/loops/tiled_sum.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "autodiff/rules/linear.hpp"
#include "autodiff/rules/partials_rule.hpp"
#include "autodiff/tape/lineage.hpp"
#include "autodiff/tape/tape_ref.hpp"
#include "core/error_kind.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/allocator.hpp"
#include "core/memory/storage.hpp"
#include "kernel/record/step_recorder.hpp"
#include "leangrad/transforms/tiled_sum.hpp"
#include "transforms/loops/tile_sizer.hpp"
#include "transforms/replay.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* tiled_name = "tiled_sum";

// It is zero if nothing tracks `x`.
std::uint64_t newest_tape_of(const Tensor& x) {
  const TapeRef* ref = first_live(Access::tape_ref(x));
  return ref != nullptr ? ref->tape_id : 0;
}

TileUsage usage_of(std::int64_t rows, const ThreadUsage& usage) {
  return {static_cast<double>(rows), static_cast<double>(usage.peak_bytes()),
          static_cast<double>(usage.taken_bytes())};
}

Tensor as_dtype(const Tensor& x, DType dtype) { return sum_to("cast", x, x.shape(), dtype); }

// Totals are kept in f64, so that those of f32 keep their digits over any number of tiles.
void accumulate(Tensor& total, Tensor term) {
  if (total.defined()) return add_to(total, term);
  total = as_dtype(term, term.dtype() == i64 ? i64 : f64);
}

// A tape copies a small view that it saves, so as not to keep the rest of the buffer alive. It does
// not while this rule's result lives, which holds those buffers.
struct HoldBuffers {
  static constexpr auto name = tiled_name;
  const Tensors& views;

  static Tensor forward(const Tensor& x) { return x; }
  auto pullback(Capture& capture, const Tensor& /*x*/, const Tensor& /*y*/) const {
    for (const Tensor& view : views) capture.save(Access::share(Access::view(view)->storage));
    return [](const Tensor& dy) { return dy; };
  }
};

class EagerTiles {
 public:
  // The gradient of an expansion is taken for what was expanded, and so is never stored in full.
  explicit EagerTiles(const TiledSum& sum) : sum_(sum) {
    for (const auto& [whole, axis] : sum.inputs) {
      const Tensor base = whole.defined() ? unexpanded(whole) : Tensor();
      const Tensor& source = sources_.emplace_back(base.defined() ? base : whole);
      cut_axes_.push_back(axis && source.size(*axis) == sum.rows ? axis : std::nullopt);
      newest_tape_ = std::max(newest_tape_, newest_tape_of(source));
    }
  }

  Tensor run() const {
    return with_partials(sum_.name, sources_, std::bind_front(&EagerTiles::linearise, this));
  }

  /// A size for all tiles that is the same whichever inputs are tracked.
  std::int64_t rows_however_tracked() const {
    const auto forward_pass = [&](std::int64_t count) {
      Tape tape;
      Tensors parts;
      for (const auto& [whole, axis] : sum_.inputs) {
        parts.push_back(untracked(whole));
        if (!whole.defined()) continue;
        if (axis) parts.back() = slice_at(sum_.name, parts.back(), {*axis}, count);
        if (is_floating_point(whole.dtype())) parts.back() = tape.watch(parts.back());
      }
      const ThreadUsage usage;
      terms_of(parts, 0, count);
      return usage_of(count, usage);
    };
    // One row alone takes shortcuts that more do not.
    if (sum_.rows <= 4) return 1;
    const TileUsage smaller = forward_pass(2);
    return sizer().rows_by_forward_passes(smaller, forward_pass(4));
  }

 private:
  TileSizer sizer() const {
    Device device = default_device();
    double shared_bytes = 0;
    for (const auto& [whole, axis] : sum_.inputs) {
      if (!whole.defined()) continue;
      if (axis) device = whole.device();
      if (axis || !is_floating_point(whole.dtype())) continue;
      shared_bytes += static_cast<double>(
          bytes_for(numel_of(distinct_shape(*Access::view(whole))), whole.dtype()));
    }
    return {device, shared_bytes, sum_.least_rows, std::min(sum_.most_rows, sum_.rows)};
  }

  Linearised linearise(const Tensors& sources, const std::vector<bool>& needed) const {
    Linearised total{{}, Tensors(sources.size())};
    DType dtype = i64;
    TileSizer tiles = sizer();
    for (std::int64_t begin = 0, count = 0; begin < sum_.rows || !total.value.defined();
         begin += count) {
      count = std::min(tiles.rows(), sum_.rows - begin);
      const ThreadUsage usage;
      Linearised tile = linearise_tile(sources, needed, begin, count);
      tiles.note(usage_of(count, usage));
      dtype = std::max(dtype, tile.value.dtype());
      accumulate(total.value, std::move(tile.value));
      for (std::size_t i = 0; i < sources.size(); ++i) {
        if (!tile.partials[i].defined()) continue;
        if (const std::optional<int> axis = cut_axes_[i]) {
          const Shape& shape = sources[i].shape();
          const Part rows{shape, {{{*axis, begin}, count}}};
          add_part_to(total.partials[i], shape, rows, std::exchange(tile.partials[i], {}));
        } else {
          accumulate(total.partials[i], std::move(tile.partials[i]));
        }
      }
    }
    total.value = as_dtype(total.value, dtype);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (Tensor& partial = total.partials[i]; partial.defined())
        partial = as_dtype(partial, sources[i].dtype());
    }
    return total;
  }

  Linearised linearise_tile(Tensors parts, const std::vector<bool>& needed, std::int64_t begin,
                            std::int64_t count) const {
    Tensors slices;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (const std::optional<int> axis = cut_axes_[i])
        parts[i] = slices.emplace_back(slice_at(sum_.name, parts[i], {*axis, begin}, count));
    }
    const auto terms = [&](const Tensors& watched) {
      const auto tracked = std::ranges::find_if(watched, &Tensor::requires_grad);
      const Tensor holder =
          tracked != watched.end() ? apply_builtin(HoldBuffers{slices}, *tracked) : Tensor();
      return terms_of(watched, begin, count);
    };
    Linearised tile = linearised(terms, std::move(parts), needed);
    // The sources are on none but older tapes here, so only a capture can have come by this one.
    if (tile.value.requires_grad() && newest_tape_of(tile.value) >= newest_tape_) {
      fail<TapeError>(sum_.name,
                      "the function must not capture a tracked tensor; pass it as an argument");
    }
    return tile;
  }

  Tensor terms_of(Tensors parts, std::int64_t begin, std::int64_t count) const try {
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const auto& [whole, axis] = sum_.inputs[i];
      if (!whole.defined()) continue;
      Shape shape = whole.shape();
      if (axis) shape[*axis] = count;
      parts[i] = expand_to(parts[i], shape);
    }
    return sum_.terms(parts, count);
  } catch (const Error& error) {
    // Its message may give an index, which counts from the start of the tile.
    if (!depends_on_values(error) && kind_of(error) != ErrorKind::shape) throw;
    rethrow_within(std::string(sum_.name) + ", in rows [" + std::to_string(begin) + ", " +
                       std::to_string(begin + count) + ")",
                   error);
  }

  // Tiles are sized by what others took, and with formulas that would not grow with their rows.
  const FormulasOff stored_;
  const TiledSum& sum_;
  Tensors sources_;
  std::vector<std::optional<int>> cut_axes_;  // Of the sources.
  std::uint64_t newest_tape_ = 0;
};

std::int64_t common_rows(std::span<const Tensor> tensors) {
  if (tensors.empty()) fail<ShapeError>(tiled_name, "it needs a tensor to cut into rows, got none");
  for (const Tensor& x : tensors) {
    if (view_of(tiled_name, x).shape.empty())
      fail<ShapeError>(tiled_name, "a tensor to cut into rows must have an axis, got rank 0");
    if (x.size(0) != tensors[0].size(0)) {
      fail<ShapeError>(tiled_name, "the tensors to cut must have one number of rows, got ",
                       tensors[0].size(0), " and ", x.size(0));
    }
  }
  return tensors[0].size(0);
}

Tensor checked_sum(Tensor result) {
  if (!view_of(tiled_name, result).shape.empty()) {
    fail<ShapeError>(tiled_name, "the sum of the terms must have rank 0, got shape ",
                     result.shape());
  }
  if (result.dtype() == boolean)
    fail<TypeError>(tiled_name, "the sum of the terms must be a number, got ", result.dtype());
  return result;
}

}  // namespace

bool is_compiling() noexcept {
  const StepRecorder* recorder = StepRecorder::current();
  while (recorder != nullptr && recorder->region != nullptr) recorder = recorder->outer;
  return recorder != nullptr;
}

Tensor sum_in_tiles(const TiledSum& sum) { return EagerTiles(sum).run(); }

Tensor run_tiled_sum(const Replay& terms, const CallInputs& inputs, std::size_t cut) {
  // The callers' generators advance only if all goes well.
  Frame frame{{}, copies_of(inputs.generators)};
  const auto call = [&](const Tensors& parts, std::int64_t /*count*/) {
    frame.tensors = parts;
    Tensor result = std::move(terms.run(frame)[0]);
    frame.tensors.clear();
    return checked_sum(std::move(result));
  };
  TiledSum sum{tiled_name, {}, common_rows(std::span(inputs.tensors).first(cut)), call};
  for (const Tensor& x : inputs.tensors)
    sum.inputs.push_back({x, sum.inputs.size() < cut ? std::optional(0) : std::nullopt});

  const bool is_whole = is_compiling();
  if (!is_whole && !frame.generators.empty()) {
    // The draws depend on the tiles, and a value must have the same ones as its gradient.
    sum.least_rows = sum.most_rows = EagerTiles(sum).rows_however_tracked();
    frame.generators = copies_of(inputs.generators);
  }
  Tensor total = is_whole ? call(inputs.tensors, sum.rows) : sum_in_tiles(sum);
  catch_up(inputs.generators, frame.generators);
  return total;
}

}  // namespace leangrad::detail
