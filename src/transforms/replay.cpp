#include "transforms/replay.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {
namespace {

Tensors watch_needed(Tape& tape, const std::vector<bool>& needed, Frame& frame) {
  Tensors sources;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) frame.tensors[i] = sources.emplace_back(tape.watch(frame.tensors[i]));
  }
  return sources;
}

}  // namespace

GeneratorIndex CallInputs::stored(Generator& generator) {
  const auto position =
      static_cast<std::size_t>(std::ranges::find(generators, &generator) - generators.begin());
  if (position == generators.size()) generators.push_back(&generator);
  return {position};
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

Tensors run_tracked(const Replay& replay, const std::vector<bool>& needed, Frame frame) {
  Tape tape;
  watch_needed(tape, needed, frame);
  return replay.run(frame);
}

Tensors Reversal::operator()(Frame frame, Tensors cotangents, Tensors totals) const {
  fence();
  Tape tape;
  const Tensors sources = watch_needed(tape, needed, frame);
  Tensors outputs = replay.run(frame);
  if (inspect) inspect(outputs);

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
