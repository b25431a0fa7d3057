#include "transforms/replay.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "autodiff/pointwise.hpp"
#include "core/elements.hpp"
#include "core/layout.hpp"
#include "core/storage.hpp"
#include "kernel/scribe.hpp"

namespace leangrad::detail {

namespace {

double element_at(const View& view, std::int64_t position) {
  if (!view.contiguous) {
    const Shape index = index_of(position, view.shape);
    position =
        std::inner_product(index.begin(), index.end(), view.strides.begin(), std::int64_t{0});
  }
  if (view.device != cpu()) return make_view(view, {}, {}, position).item();
  return with_element_type(view.dtype, [&]<class T>(T) {
    return static_cast<double>(reinterpret_cast<const T*>(view.data)[position]);
  });
}

}  // namespace

std::size_t ReplayArguments::position_of(Generator& generator) {
  const auto position =
      static_cast<std::size_t>(std::ranges::find(generators, &generator) - generators.begin());
  if (position == generators.size()) generators.push_back(&generator);
  return position;
}

std::vector<Generator> copies_of(const std::vector<Generator*>& generators) {
  std::vector<Generator> copies;
  copies.reserve(generators.size());
  for (const Generator* generator : generators) copies.push_back(*generator);
  return copies;
}

void catch_up(const std::vector<Generator*>& generators, const std::vector<Generator>& copies) {
  for (std::size_t i = 0; i < generators.size(); ++i) *generators[i] = copies[i];
}

Tensors run_forward(const char* name, const Replay& replay, Frame& frame) {
  fence();
  const bool has_tracked_input = std::ranges::any_of(frame.tensors, &Tensor::requires_grad);
  Tensors results = replay.run(frame);
  if (!std::ranges::all_of(results, &Tensor::defined)) throw_undefined(name);
  if (!has_tracked_input && std::ranges::any_of(results, &Tensor::requires_grad)) {
    fail<TapeError>(name, "the function must not capture a tracked tensor; pass it as an argument");
  }
  return results;
}

Fingerprint::Fingerprint(std::span<const Tensor> tensors) {
  static const Program& size = define_program("fingerprint", 1, [](std::span<const Expr> x) {
    return fn::select(fn::abs(x[0]) < std::numeric_limits<double>::infinity(), fn::abs(x[0]), 0);
  });
  for (std::size_t k = 0; k < tensors.size(); ++k) {
    const View& view = view_of("fingerprint", tensors[k]);
    is_known_ = is_known_ && !is_symbolic(tensors[k]);
    if (view.numel == 0 || !is_known_) continue;
    const Tensor distinct = view.contiguous ? untracked(tensors[k])
                                            : make_view(view, distinct_shape(view), view.strides);
    mean_size_ +=
        pointwise_sum("sum", size, {}, distinct).item() / static_cast<double>(distinct.numel());
    has_f32_ = has_f32_ || view.dtype == f32;
    for (std::size_t i = k; i < samples_.size(); i += tensors.size()) {
      // Steps of the golden ratio spread the samples over any shape.
      const double fraction = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
      samples_[i] =
          element_at(view, static_cast<std::int64_t>(fraction * static_cast<double>(view.numel)));
    }
  }
}

// A kernel that also computes residuals may round differently.
void Fingerprint::verify(const char* name, std::span<const Tensor> results,
                         std::span<const Tensor> inputs) const {
  const Fingerprint again(results);
  if (!is_known_ || !again.is_known_) return;
  double change = std::abs(again.mean_size_ - mean_size_);
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    const double gap =
        std::abs(again.samples_[i] - samples_[i]) - tolerance() * std::abs(samples_[i]);
    change = gap > change ? gap : change;
  }
  if (!(change > tolerance() * mean_size_)) return;
  // Results that are only the rounding of their inputs, such as residuals, can change by that much.
  const Fingerprint given(inputs);
  if (change <= std::max(tolerance(), given.tolerance()) / 100 * given.mean_size_) return;
  fail<TapeError>(name,
                  "the function must give the same result when it runs again, but it changed by ",
                  change, "; pass whatever changes, a Generator too, as an argument");
}

Tensors Reversal::operator()(Frame frame, Tensors cotangents, Tensors totals) const {
  fence();
  Tape tape;
  Tensors sources;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) frame.tensors[i] = sources.emplace_back(tape.watch(frame.tensors[i]));
  }
  Tensors outputs = replay.run(frame);
  if (expected != nullptr) expected->verify(name, outputs, frame.tensors);

  // As seeds of their own sources, the totals grow in place.
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    outputs.push_back(frame.tensors[i]);
    cotangents.push_back(std::move(totals[i]));
  }
  Tensors gradients = tape.gradient(outputs, sources, std::move(cotangents));
  for (std::size_t i = 0, next = 0; i < needed.size(); ++i) {
    if (needed[i]) totals[i] = std::move(gradients[next++]);
  }
  return totals;
}

}  // namespace leangrad::detail
