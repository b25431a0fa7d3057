// Runs a replayed call forward, and backward on a tape of its own.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "leangrad/transforms/replay.hpp"

namespace leangrad::detail {

using Tensors = std::vector<Tensor>;

std::vector<Generator> copies_of(const std::vector<Generator*>& generators);

/// Makes the callers' generators go on from where the copies are.
void catch_up(const std::vector<Generator*>& generators, const std::vector<Generator>& copies);

/// The results. Throws TapeError if they are tracked although no input is.
Tensors run_forward(const char* name, const Replay& replay, Frame& frame);

/// The size of some results and a few of their elements, which tell whether a second run gave the
/// same ones.
class Fingerprint {
 public:
  explicit Fingerprint(std::span<const Tensor> tensors);

  /// Throws TapeError unless `results` match, up to the rounding of themselves or of `inputs`.
  void verify(const char* name, std::span<const Tensor> results,
              std::span<const Tensor> inputs) const;

 private:
  double tolerance() const { return has_f32_ ? 1e-4 : 1e-9; }

  std::array<double, 16> samples_ = {};
  double mean_size_ = 0;  // Of the finite elements.
  bool has_f32_ = false;
  bool is_known_ = true;  // It is not while compile() records.
};

/// One backward pass through a call.
struct Reversal {
  const char* name;
  const Replay& replay;
  const std::vector<bool>& needed;  // For each input.
  const Fingerprint* expected = nullptr;

  /// The gradient of each needed input, added to its entry in `totals`, which may be undefined.
  Tensors operator()(Frame frame, Tensors cotangents, Tensors totals) const;
};

}  // namespace leangrad::detail
