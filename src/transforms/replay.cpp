#include "transforms/replay.hpp"

#include <algorithm>
#include <cmath>

#include "autodiff/pointwise.hpp"
#include "core/fail.hpp"
#include "leangrad/ops/reduce.hpp"

namespace leangrad::detail {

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
  const bool has_tracked_input = std::ranges::any_of(frame.tensors, &Tensor::requires_grad);
  Tensors results = replay.run(frame);
  if (!std::ranges::all_of(results, &Tensor::defined)) throw_undefined(name);
  if (!has_tracked_input && std::ranges::any_of(results, &Tensor::requires_grad)) {
    fail<TapeError>(name, "the function must not capture a tracked tensor; pass it as an argument");
  }
  return results;
}

Fingerprint::Fingerprint(std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    const Tensor x = untracked(tensor);
    sum_ += sum(x).item();
    size_ += pointwise_sum("sum", program_of(fn::abs), {}, x).item();
    has_f32_ = has_f32_ || x.dtype() == f32;
  }
}

// A kernel that also computes residuals may round differently.
void Fingerprint::verify(const char* name, std::span<const Tensor> results,
                         std::span<const Tensor> inputs) const {
  const Fingerprint again(results);
  const double change = std::abs(again.sum_ - sum_) + std::abs(again.size_ - size_);
  if (!std::isfinite(size_) || change <= (has_f32_ ? 1e-4 : 1e-8) * size_) return;
  const Fingerprint given(inputs);
  if (change <= (has_f32_ || given.has_f32_ ? 1e-6 : 1e-13) * given.size_) return;
  fail<TapeError>(
      name, "the function must give the same result when it runs again, but the sum went from ",
      sum_, " to ", again.sum_, "; pass whatever changes, a Generator too, as an argument");
}

Tensors Reversal::operator()(Frame frame, Tensors cotangents, Tensors totals) const {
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
