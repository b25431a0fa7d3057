/// @file
/// Records operations, and runs them backwards.
#pragma once

#include <memory>
#include <vector>

#include "leangrad/autodiff/memory_report.hpp"
#include "leangrad/core/operand.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

namespace detail {
class Differentiation;
struct TapeState;
}  // namespace detail

/// The backward pass of a finished tape. It can be called many times, on the tape's thread.
class Pullback {
 public:
  /// The gradient of each source, given the cotangent of the only output.
  /// A number stands for a tensor that is full of it.
  std::vector<Tensor> operator()(const Operand& cotangent) const;

  /// The same, given one cotangent for each output. An undefined one stands for zero.
  std::vector<Tensor> operator()(const std::vector<Tensor>& cotangents) const;

  /// What it holds.
  MemoryReport memory() const;

 private:
  friend class Tape;
  explicit Pullback(std::shared_ptr<detail::TapeState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::TapeState> state_;
};

/// Records the operations on the tensors that it watches.
///
/// A tape belongs to the thread that made it. Tapes nest: an older one differentiates the gradients
/// of a newer one, which must finish first. Once a tape has finished, its tensors are constants.
class Tape {
 public:
  /// Starts recording.
  Tape();
  /// Takes over the recording.
  Tape(Tape&& other) noexcept;
  /// Drops this recording, and takes over the other.
  Tape& operator=(Tape&& other) noexcept;
  ~Tape();

  /// The same elements as a source of this tape. It does not keep their storage alive.
  [[nodiscard]] Tensor watch(const Tensor& x);

  /// The gradient of a one-element `loss` for each of `sources`, which watch() returned.
  ///
  /// It frees each entry as it passes, and finishes the tape. If it throws on the way, the same
  /// call carries on from that point.
  std::vector<Tensor> gradient(const Tensor& loss, const std::vector<Tensor>& sources);

  /// Finishes the tape, and keeps its entries for any number of backward passes.
  Pullback pullback(const std::vector<Tensor>& outputs, const std::vector<Tensor>& sources);

  /// What the tape holds now.
  MemoryReport memory() const;

 private:
  friend class detail::Differentiation;

  // In these an undefined source gets an undefined gradient.
  std::vector<Tensor> consume(const char* operation, const Tensor& loss,
                              const std::vector<Tensor>& sources);
  Pullback retain(const char* operation, const std::vector<Tensor>& outputs,
                  const std::vector<Tensor>& sources);

  std::shared_ptr<detail::TapeState> state_;
};

}  // namespace leangrad
